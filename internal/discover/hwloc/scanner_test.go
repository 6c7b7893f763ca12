package hwloc

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// reference is a tag as encoding/xml reads it, with the text before it.
type reference struct {
	text  string
	start *xml.StartElement
}

// refused matches the well-formed XML that the scanner turns down with a message.
var refused = regexp.MustCompile(`<!--->|&#[^;]{11}`)

// referenceTags returns false for XML that is malformed, or that has what no
// export has and the scanner does not claim: prefixes, repeated attributes, a DTD of its own,
// anything beside the root.
func referenceTags(data []byte) ([]reference, bool) {
	if refused.Match(data) {
		return nil, false
	}
	var tags []reference
	var text []byte
	decoder := xml.NewDecoder(bytes.NewReader(data))
	for depth := 0; ; {
		from := decoder.InputOffset()
		token, err := decoder.Token()
		if err != nil {
			return tags, errors.Is(err, io.EOF)
		}
		raw := data[from:decoder.InputOffset()]
		switch token := token.(type) {
		case xml.CharData:
			if depth > 0 {
				text = append(text, token...)
			} else if len(bytes.Trim(raw, " \t\r\n")) > 0 {
				return nil, false
			}
		case xml.Directive:
			if !bytes.HasPrefix(raw, []byte("<!DOCTYPE")) || bytes.ContainsAny(raw[1:len(raw)-1], "<>") {
				return nil, false
			}
		case xml.StartElement:
			if depth++; depth > maxDepth || depth == 1 && tags != nil || !plain(token, raw) {
				return nil, false
			}
			tags, text = append(tags, reference{string(text), &token}), nil
		case xml.EndElement:
			depth--
			tags, text = append(tags, reference{text: string(text)}), nil
		}
	}
}

func plain(element xml.StartElement, raw []byte) bool {
	name, _, _ := bytes.Cut(raw, []byte("="))
	for i, attribute := range element.Attr {
		repeated := slices.ContainsFunc(element.Attr[:i], func(a xml.Attr) bool { return a.Name == attribute.Name })
		if repeated || attribute.Name.Space != "" {
			return false
		}
	}
	return !bytes.Contains(name, []byte(":"))
}

// checkAgainstEncodingXML walks the elements, and reads the text of those that have no children.
func checkAgainstEncodingXML(t *testing.T, data []byte, want []reference) {
	t.Helper()
	s := newScanner(data)
	var walk func()
	walk = func() {
		for child := range s.children {
			if len(want) < 2 || want[0].start == nil {
				t.Fatalf("at line %d: got the extra element %s", 1+s.newlines, child)
			}
			checkStartTag(t, s, child, want[0].start)
			if want = want[1:]; want[0].start != nil {
				walk()
			} else if got := s.content(); !slices.Equal(strings.Fields(got), strings.Fields(want[0].text)) {
				t.Fatalf("%s holds %q, want %q", child, got, want[0].text)
			}
			if want[0].start != nil {
				t.Fatalf("%s ended before <%s>: %v", child, want[0].start.Name.Local, s.err)
			}
			want = want[1:]
		}
	}
	if walk(); s.err != nil || len(want) > 0 {
		t.Fatalf("stopped %d tags early: %v", len(want), s.err)
	}
}

func checkStartTag(t *testing.T, s *scanner, tag element, want *xml.StartElement) {
	t.Helper()
	if tag.name() != want.Name.Local {
		t.Fatalf("got %s, want <%s>", tag, want.Name.Local)
	}
	for _, attribute := range want.Attr {
		if got := s.attribute(tag, attribute.Name.Local); got != strings.TrimSpace(attribute.Value) {
			t.Fatalf("%s is %q, want %q: %v", attribute.Name.Local, got, attribute.Value, s.err)
		}
	}
}

func TestScannerAgreesWithEncodingXML(t *testing.T) {
	for _, path := range realFiles(t) {
		data := readFile(t, path)
		want, wellFormed := referenceTags(data)
		if !wellFormed {
			t.Fatalf("encoding/xml refuses %s", path)
		}
		checkAgainstEncodingXML(t, data, want)
	}
}

const awkward = "<?xml version='1.0'?><!DOCTYPE a SYSTEM \"a.dtd\"><!-- <b> --><a x='1/2>\"' y = \"&lt;&#65;\r\n\" z=''><b/><t>t&amp;\r<![CDATA[<c>\r\n]]><?pi <d> ?></t><e\n></e ></a>"

// The tokenizer reads through a window, whose edge may fall anywhere in a token.
func TestScannerAtEveryWindowEdge(t *testing.T) {
	for shift := range len(awkward) {
		data := []byte(strings.Repeat(" ", 4096-shift) + awkward)
		want, wellFormed := referenceTags(data)
		if !wellFormed {
			t.Fatal("encoding/xml refuses the sample")
		}
		checkAgainstEncodingXML(t, data, want)
	}
}

func FuzzScanner(f *testing.F) {
	f.Add([]byte(awkward))
	f.Add([]byte(export("2.0", twoSockets("", ""), matrix(5, "0 1", "10 21", "21 10"))))
	f.Add([]byte("<a>&#0000065;&#xd7ff;</a>"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if want, wellFormed := referenceTags(data); wellFormed {
			checkAgainstEncodingXML(t, data, want)
		}
	})
}

func FuzzParse(f *testing.F) {
	devices := inSlot(function("01:00.0", "0280", "15b3:1003", osDevice(2, "eth0", "Port=1", "Address=00:02:c9:00:00:02"),
		verbs("a", "Port1State=4", "Port1LID=0x1", "Port2GID0=fe80:0000:0000:0000:0202:c9ff:fe00:0002")), function("02:00.0", "0380", "1002:7408", osDevice(1, "rsmi0")))
	f.Add([]byte(export("2.0", twoSockets(devices, ""), matrix(5, "0 1", "10 21", "21 10"))))
	f.Add([]byte(export("", object("Machine", sets(3, 3), oldMatrix(2, "10", "1 2 2 1"), numa(1, 2, devices), numa(0, 1)))))
	f.Add(readFile(f, testenv.Example("four-socket-dual-rail.xml"))[:900])
	f.Fuzz(func(t *testing.T, data []byte) {
		before := bytes.Clone(data)
		machine, err := Parse(data)
		if !bytes.Equal(data, before) {
			t.Fatal("Parse changed its input")
		}
		if err != nil {
			if !errors.Is(err, fault.BadInput) && !errors.Is(err, fault.TooLarge) {
				t.Fatalf("an error of another kind: %v", err)
			}
			return
		}
		node := machine.Node
		for _, port := range node.Ports() {
			if known := node.DistanceTo(0, port.Card.Attachment).Known(); known != port.Card.LocalityKnown() || !node.LargestDistance().Known() {
				t.Fatalf("%s has a distance of 0", port.Name())
			}
		}
	})
}
