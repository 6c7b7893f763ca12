package doctor

import (
	"cmp"
	"fmt"
	"math"
	"strconv"

	"github.com/railyard-hpc/railyard/internal/render/report"
)

const (
	// Open MPI warns when less of the RAM than this can be registered.
	leastRegistrable = 0.75
	// Its FAQ advises twice the RAM, as the card's table fragments.
	advisedRegistrable = 2
)

// registeredMemory finds an mlx4 translation table that is too small for the node's RAM.
func registeredMemory(s *Subject) Finding {
	if s.System.MLX4 == nil {
		return Skipped.because("This limit belongs to the mlx4 driver, and there is no /sys/module/mlx4_core/parameters.")
	}
	table, err := s.System.translationTable()
	ram := report.Bytes(s.System.RAM)
	switch {
	case err != nil:
		return Skipped.because("%v.", err)
	case table == nil:
		return OK.because("log_num_mtt is 0 or absent, so mlx4_core sizes its table itself.")
	case ram == 0:
		return Skipped.because("mlx4 can register %s, but /proc/meminfo does not give the RAM to compare that with.", table.covers())
	}
	pages := "pages of " + table.page.String()
	if s.System.PageSize == 0 {
		pages += " assumed"
	}
	facts := fmt.Sprintf("mlx4 can register %s (%s, %s), %.0f%% of the node's %s of RAM.", table.covers(), table, pages, math.Floor(float64(100*table.covers()/ram)), ram)
	var finding Finding
	switch {
	case table.covers() >= advisedRegistrable*ram:
		return OK.because("%s", facts)
	case table.covers() >= leastRegistrable*ram:
		finding = Warn.because("%s Open MPI advises twice the RAM, because the table fragments.", facts)
	default:
		finding = Fail.because("%s Under 75%%, Open MPI warns that jobs may slow down, hang or crash.", facts)
	}
	for table.covers() < advisedRegistrable*ram {
		// Add segments, as Open MPI advises, up to 2^24. Then enlarge them as far as the
		// driver allows, because older drivers cannot allocate the bitmap for many more.
		if table.logSegments >= 24 && table.logPerSegment < 7 {
			table.logPerSegment++
		} else {
			table.logSegments++
		}
	}
	return finding.fixedBy("For %s, put this line in /etc/modprobe.d/mlx4_core.conf, rebuild the initramfs and reboot:%s",
		table.covers(), verbatim("options mlx4_core "+table.String()))
}

// translationTable is the size of an mlx4 card's memory translation table, which has an entry for each page.
type translationTable struct {
	logSegments, logPerSegment uint64
	page                       report.Bytes
}

// translationTable returns nil if no parameter limits the table.
func (s *System) translationTable() (*translationTable, error) {
	if value, set := s.MLX4["log_num_mtt"]; !set || value == "0" {
		return nil, nil
	}
	const usualPageSize = 4 * report.KiB
	segments, errSegments := strconv.ParseUint(s.MLX4["log_num_mtt"], 10, 6)
	perSegment, errPerSegment := strconv.ParseUint(s.MLX4["log_mtts_per_seg"], 10, 6)
	if errSegments != nil || errPerSegment != nil {
		return nil, fmt.Errorf("mlx4_core's log_num_mtt (%.20q) and log_mtts_per_seg (%.20q) are not both small numbers", s.MLX4["log_num_mtt"], s.MLX4["log_mtts_per_seg"])
	}
	return &translationTable{segments, perSegment, cmp.Or(report.Bytes(s.PageSize), usualPageSize)}, nil
}

func (t *translationTable) covers() report.Bytes {
	return report.Bytes(math.Exp2(float64(t.logSegments+t.logPerSegment))) * t.page
}

func (t *translationTable) String() string {
	return fmt.Sprintf("log_num_mtt=%d log_mtts_per_seg=%d", t.logSegments, t.logPerSegment)
}
