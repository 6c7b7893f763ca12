package ibdiag

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/internal/text/charset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const dumpAgain = "save the whole output of 'ibnetdiscover' or 'ibnetdiscover -p'"

// laneRates holds the Gb/s of one lane, as sysfs counts them.
var laneRates = map[string]topology.Speed{"SDR": 2.5, "DDR": 5, "QDR": 10, "FDR10": 10, "FDR": 14, "EDR": 25, "HDR": 50, "NDR": 100, "XDR": 200}

// Parse reads what ibnetdiscover prints, in its default form or with -p. It passes over other
// lines, such as warnings. Both forms list each cable from both ends, so a cut dump is noticed.
func Parse(data []byte) ([]Cable, error) {
	data, err := charset.Decode(data)
	if err != nil {
		return nil, err
	}
	p := parser{at: map[socket]int{}}
	first, firstLine := "", 0
	for line := range strings.Lines(strings.ReplaceAll(strings.ReplaceAll(string(data), "\r\n", "\n"), "\r", "\n")) {
		p.line++
		if line = strings.TrimSpace(line); first == "" && !strings.HasPrefix(line, "#") {
			first, firstLine = line, p.line
		}
		if err := p.read(line); err != nil {
			return nil, err
		}
	}
	switch {
	case first == "":
		return nil, fault.BadInput.Errorf("the dump is empty; as root, %s", dumpAgain)
	case len(p.cables) == 0:
		return nil, fault.BadInput.Errorf("line %d: no cable is listed from %.60q on; %s", firstLine, first, dumpAgain)
	}
	for c, cable := range p.cables {
		if line := p.unconfirmed[c]; line != 0 {
			return nil, fault.BadInput.Errorf("line %d: the cable to %.64q is not listed from that end, so the dump, which ends at line %d, is cut or filtered; %s",
				line, cable.Ends[1].Description, p.line, dumpAgain)
		}
		if cable.Ends[0].IsSwitch && !cable.Ends[1].IsSwitch {
			p.cables[c].Ends = [2]End{cable.Ends[1], cable.Ends[0]}
		}
	}
	return p.cables, nil
}

type parser struct {
	line int
	// node is the switch or adapter whose ports are being listed, and model that of the next.
	node   End
	model  string
	cables []Cable
	// at holds positions in cables. unconfirmed has each cable's line until its other end is read.
	at          map[socket]int
	unconfirmed []int
}

func (p *parser) read(line string) error {
	var cable Cable
	ok := true
	switch word, rest, _ := strings.Cut(strings.Replace(line, "\t", " ", 1), " "); {
	case strings.HasPrefix(word, "devid="):
		p.model = word[len("devid="):]
	case word == "Switch" || word == "Ca" || word == "Rt":
		// Switch 65 "S-2c5eab0300b87b40" # "leaf3" enhanced port 0 lid 73 lmc 0
		id, comment, _ := strings.Cut(rest, "#")
		p.node, _, ok = cutNodeID(id)
		p.node.Description, _ = cutQuoted(comment)
		p.node.Model, p.model = p.model, ""
	case word == "SW" || word == "CA" || word == "RT":
		cable, ok = readPortsLine(line)
	case strings.HasPrefix(word, "[") && p.node.GUID != 0 && strings.Contains(line, `"`):
		cable, ok = readPortOf(p.node, line)
	}
	if !ok {
		return fault.BadInput.Errorf("line %d: %.60q is cut, or is not as ibnetdiscover prints it; %s", p.line, line, dumpAgain)
	}
	if cable.Ends[1].GUID == 0 {
		return nil
	}
	return p.add(cable)
}

// add takes a cable as it is seen from its first end.
func (p *parser) add(cable Cable) error {
	near, far := cable.Ends[0].socket(), cable.Ends[1].socket()
	lanes, speed, _ := strings.Cut(cable.Link, "x")
	count, _ := strconv.ParseUint(lanes, 10, 8)
	cable.Rate = topology.Speed(count) * laneRates[speed]

	c, nearKnown := p.at[near]
	other, farKnown := p.at[far]
	switch {
	case !nearKnown && !farKnown:
		p.at[near], p.at[far] = len(p.cables), len(p.cables)
		p.cables, p.unconfirmed = append(p.cables, cable), append(p.unconfirmed, p.line)
	case nearKnown != farKnown || c != other:
		return fault.BadInput.Errorf("line %d: an earlier line has another cable in one of these ports; give each dump a file of its own, and look for a GUID that is used twice", p.line)
	case p.cables[c].Ends[1].socket() == near:
		known := &p.cables[c]
		known.Ends[1], p.unconfirmed[c] = cable.Ends[0], 0
		if cable.Rate > known.Rate {
			known.Link, known.Rate = cable.Link, cable.Rate
		}
	}
	return nil
}

// readPortOf reads a line of the default form. An adapter's port has its GUID in brackets:
//
//	[1] "H-e09d7303007a4bd8"[1](e09d7303007a4bd8) # "node17 mlx5_5" lid 647 4xNDR
//	[1](e09d7303007a4bd8) "S-2c5eab0300b87b40"[1] # lid 647 lmc 0 "leaf3" lid 73 4xNDR
func readPortOf(node End, line string) (cable Cable, ok bool) {
	ends, comment, whole := strings.Cut(line, "#")
	own, _, _ := strings.Cut(ends, `"`)
	far, port, ok := cutNodeID(ends)
	ok = ok && whole && node.readPort(own) && far.readPort(port)
	far.Description, comment = cutQuoted(comment)
	for word := range strings.FieldsSeq(comment) {
		if strings.Contains(word, "x") {
			cable.Link = word
		}
	}
	cable.Ends = [2]End{node, far}
	return cable, ok
}

// cutNodeID reads the first id such as "S-2c5eab0300b87b40", and returns what follows it.
func cutNodeID(text string) (node End, rest string, ok bool) {
	id, rest := cutQuoted(text)
	nodeType, guid, _ := strings.Cut(id, "-")
	node = End{IsSwitch: nodeType == "S", GUID: ParseGUID(guid)}
	return node, rest, node.GUID != 0
}

// readPort reads "[1]", and the GUID in brackets that may follow.
func (e *End) readPort(text string) bool {
	number, err := strconv.ParseUint(between(text, "[", "]"), 10, 8)
	e.Port, e.GUID = int(number), cmp.Or(ParseGUID(between(text, "(", ")")), e.GUID)
	return err == nil
}

// readPortsLine reads a line of ibnetdiscover -p. A port without a cable has no second end:
//
//	CA 106 1 0x00117500006f39e6 4x QDR - SW 58 30 0x00066a00e3006b6f ( 'node17 qib0' - 'leaf3' )
//	SW 58 31 0x00066a00e3006b6f 4x SDR 'leaf3'
func readPortsLine(line string) (cable Cable, ok bool) {
	ends, names, _ := strings.Cut(line, "'")
	words := strings.Fields(ends)
	end := func(words []string) (End, bool) {
		number, err := strconv.ParseUint(words[2], 10, 8)
		e := End{IsSwitch: words[0] == "SW", Port: int(number), GUID: ParseGUID(words[3])}
		return e, err == nil && e.GUID != 0
	}
	const unplugged, plugged = 6, 12
	if len(words) != plugged {
		return cable, len(words) == unplugged
	}
	near, nearOK := end(words)
	far, farOK := end(words[7:])
	closing := strings.LastIndex(names, "' )")
	near.Description, far.Description, _ = strings.Cut(names[:max(closing, 0)], "' - '")
	return Cable{Ends: [2]End{near, far}, Link: words[4] + words[5]}, nearOK && farOK && closing >= 0
}

// ParseGUID reads hex digits, with or without colons. It returns 0, which nothing has, for other text.
func ParseGUID(hex string) GUID {
	if guid, err := strconv.ParseUint(strings.ReplaceAll(strings.TrimPrefix(hex, "0x"), ":", ""), 16, 64); err == nil {
		return GUID(guid)
	}
	return 0
}

// cutQuoted takes all from the first quote to the last, as ibnetdiscover does not escape those between.
func cutQuoted(text string) (quoted, rest string) {
	first, last := strings.IndexByte(text, '"'), strings.LastIndexByte(text, '"')
	if first == last {
		return "", ""
	}
	return text[first+1 : last], text[last+1:]
}

func between(text, opening, closing string) string {
	_, text, _ = strings.Cut(text, opening)
	text, _, _ = strings.Cut(text, closing)
	return text
}
