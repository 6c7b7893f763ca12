// Package hostscript runs a short shell script on many hosts through a job's launcher,
// and gathers what each copy says. The hosts need only sh.
package hostscript

import (
	"bufio"
	"io"
	"slices"
	"strconv"
	"strings"
)

// prelude gives a script its rank, and the function say for its results. A launcher may cut a line to put another
// host's output in. It then spoils only one of a record's two copies, and the rank at both ends shows which.
const prelude = `rank=${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-${SLURM_PROCID:-0}}}; count=0;
say() { count=$((count + 1)); record="{railyard $rank $count $* $rank}"; printf '%s\n%s\n' "$record" "$record"; };
`

// Command returns the words that run a script under a name. The script becomes one line, so each of its
// commands must end in a semicolon. It may use $rank, gives results with "say WORD...", and ends with "say end".
func Command(name, script string, args ...string) []string {
	var lines []string
	for line := range strings.Lines(prelude + script) {
		if line = strings.TrimSpace(line); !strings.HasPrefix(line, "#") {
			lines = append(lines, line)
		}
	}
	return append([]string{"sh", "-c", strings.Join(lines, " "), name}, args...)
}

// Here returns the words that go before a Command to run it on this host as rank 0, also inside a job.
func Here() []string {
	return []string{"env", "OMPI_COMM_WORLD_RANK=0", "OMPI_COMM_WORLD_LOCAL_RANK=0"}
}

// Records holds the words of each say, by rank. It has only the ranks whose output came whole.
type Records map[int][][]string

// Parse picks the records out of whatever else the launcher printed.
func Parse(output io.Reader) (Records, error) {
	whole, unfinished, numbers := Records{}, Records{}, map[int][]int{}
	lines := bufio.NewScanner(output)
	lines.Buffer(nil, 1<<20)
	for lines.Scan() {
		for text := range strings.SplitSeq(lines.Text(), "{railyard ") {
			rank, number, words := parseRecord(text)
			switch _, ended := whole[rank]; {
			case words == nil || ended || slices.Contains(numbers[rank], number):
			case words[0] != "end":
				unfinished[rank], numbers[rank] = append(unfinished[rank], words), append(numbers[rank], number)
			case len(numbers[rank]) == number-1:
				whole[rank] = unfinished[rank]
			}
		}
	}
	return whole, lines.Err()
}

// parseRecord reads "RANK NUMBER WORD... RANK}". It returns no words for anything else.
func parseRecord(text string) (rank, number int, words []string) {
	body, _, closed := strings.Cut(text, "}")
	words = strings.Fields(body)
	if !closed || len(words) < 4 || words[0] != words[len(words)-1] {
		return 0, 0, nil
	}
	rank, rankErr := strconv.Atoi(words[0])
	number, numberErr := strconv.Atoi(words[1])
	if rankErr != nil || numberErr != nil || rank < 0 {
		return 0, 0, nil
	}
	return rank, number, words[2 : len(words)-1]
}
