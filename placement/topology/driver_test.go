package topology

import "testing"

func TestDriverIsInferredOnlyWhereItIsSure(t *testing.T) {
	for _, c := range []struct {
		name            string
		vendor, product uint16
		want            string
	}{
		{"ibp1s0", vendorMellanox, 0x1021, "mlx5_core"},
		{"ibp1s0", vendorMellanox, 0xa2dc, "mlx5_core"},
		{"ibp1s0", vendorMellanox, 0x1003, "mlx4_core"},
		{"mlx4_0", 0, 0, "mlx4_core"},
		{"mthca0", vendorMellanox, 0x6282, ""},
		{"rxe0", vendorMellanox, 0x1021, ""},
		{"opap1s0", vendorIntel, 0x24f0, "hfi1"},
		{"rdmap1s0", vendorAmazon, 0xefa3, "efa"},
		{"rocep1s0", vendorIntel, 0x159b, ""},
	} {
		if got := (RDMADevice{Name: c.name, Function: Function{Vendor: c.vendor, Product: c.product}}).driver(); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
