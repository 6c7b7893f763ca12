package agent

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"
)

// RandomStartDelay spreads the first reports of agents that start together, since each costs the server a TLS handshake.
// After a boot it is up to four heartbeats. An agent that only restarts waits up to one, so its node does not go stale.
func RandomStartDelay(heartbeat time.Duration, justBooted bool) time.Duration {
	if justBooted {
		return rand.N(4 * heartbeat)
	}
	return rand.N(heartbeat)
}

// JustBooted reports whether the machine under root is known to have been up for less than ten minutes.
func JustBooted(root string) bool {
	var seconds float64
	text, _ := os.ReadFile(filepath.Join(root, "proc/uptime"))
	_, err := fmt.Sscan(string(text), &seconds)
	return err == nil && seconds < 600
}
