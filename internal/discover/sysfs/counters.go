package sysfs

import "math"

// Counters holds one port's counters by folder and file: counters/symbol_error,
// counters_ext/port_xmit_data_64, hw_counters/out_of_buffer, and its network
// interface's statistics/tx_bytes. What the driver does not count is absent, not 0.
type Counters map[string]uint64

// SentBytes returns how much the port has sent, if anything counts that. driver may be empty.
func (c Counters) SentBytes(driver string) (uint64, bool) {
	return c.bytes(driver, "port_xmit_data", "tx_bytes", "OutOctets")
}

// ReceivedBytes is SentBytes for the other direction.
func (c Counters) ReceivedBytes(driver string) (uint64, bool) {
	return c.bytes(driver, "port_rcv_data", "rx_bytes", "InOctets")
}

// bytes asks the interface last, as it sees only the traffic of software devices.
func (c Counters) bytes(driver, inWords, inBytes, inOctets string) (uint64, bool) {
	bytesPerWord := uint64(4)
	if driver == "hfi1" {
		bytesPerWord = 8 // it puts Omni-Path's flits in InfiniBand's counters
	}
	for _, name := range []string{"counters_ext/" + inWords + "_64", "counters/" + inWords} {
		if words, counted := c[name]; counted {
			return words * bytesPerWord, true
		}
	}
	if bytes, counted := c["hw_counters/"+inBytes]; counted {
		return bytes, true
	}
	// irdma counts each version of IP apart.
	if bytes, counted := c["hw_counters/ip4"+inOctets]; counted {
		return bytes + c["hw_counters/ip6"+inOctets], true
	}
	bytes, counted := c["statistics/"+inBytes]
	return bytes, counted
}

// ByteCounters lists the files of a port that SentBytes and ReceivedBytes look at.
func ByteCounters() []string {
	return []string{
		"counters_ext/port_xmit_data_64", "counters/port_xmit_data", "hw_counters/tx_bytes", "hw_counters/ip4OutOctets", "hw_counters/ip6OutOctets",
		"counters_ext/port_rcv_data_64", "counters/port_rcv_data", "hw_counters/rx_bytes", "hw_counters/ip4InOctets", "hw_counters/ip6InOctets",
	}
}

// BytesFull reports whether the port counts in 32 bits and has reached their maximum, where it stays.
func (c Counters) BytesFull() bool {
	_, wide := c["counters_ext/port_xmit_data_64"]
	return !wide && (c["counters/port_xmit_data"] == math.MaxUint32 || c["counters/port_rcv_data"] == math.MaxUint32)
}

// ErrorCounters lists the counters that mean a bad link, each with the value at which InfiniBand
// stops counting. Discards and waits are left out: they rise with congestion on a sound fabric.
func ErrorCounters() map[string]uint64 {
	return map[string]uint64{
		"counters/symbol_error":                    math.MaxUint16,
		"counters/port_rcv_errors":                 math.MaxUint16,
		"counters/port_rcv_remote_physical_errors": math.MaxUint16,
		"counters/link_error_recovery":             math.MaxUint8,
		"counters/link_downed":                     math.MaxUint8,
		"counters/local_link_integrity_errors":     15,
		"counters/excessive_buffer_overrun_errors": 15,
		"hw_counters/link_downed":                  math.MaxUint64,
		carrierDrops:                               math.MaxUint64,
		"statistics/rx_crc_errors":                 math.MaxUint64,
	}
}
