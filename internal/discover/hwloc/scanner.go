package hwloc

import (
	"bytes"
	"errors"
	"io"

	"github.com/orisano/gosax"

	"github.com/railyard-hpc/railyard/internal/text/charset"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// maxDepth bounds the nesting of elements. Real files stay under 30.
const maxDepth = 100

type tokenKind int

const (
	endOfFile tokenKind = iota
	startTag
	endTag
	text
)

// scanner walks XML and checks that its elements nest. It decodes only the
// attributes that are asked for, which is few of an export's. The first error
// sticks, and ends the tokens.
type scanner struct {
	data   []byte
	events *gosax.Reader
	// offset counts the decoded bytes before the current token, whose length is width.
	offset, width int
	// tags holds the open elements' tags end to end, and open points into it.
	tags []byte
	open []element
	// emptyElement is set when the last start tag was also its end.
	emptyElement bool
	characters   gosax.Event
	err          error
}

// element is an open element. It is valid until its end tag.
type element struct {
	name, attributes []byte
	tagsBefore       int
}

func newScanner(data []byte) *scanner {
	return &scanner{
		data:   data,
		events: gosax.NewReaderSize(charset.NewReader(data), 8<<10),
		tags:   make([]byte, 0, 4<<10),
		open:   make([]element, 0, 32),
	}
}

// next moves to the next tag or text.
func (s *scanner) next() tokenKind {
	if s.emptyElement && s.err == nil {
		s.emptyElement = false
		return s.pop()
	}
	for s.err == nil {
		event, err := s.events.Event()
		s.offset, s.width = s.offset+s.width, len(event.Bytes)
		switch {
		case errors.Is(err, io.EOF), event.Type() == gosax.EventEOF && len(s.open) > 0:
			s.fail(fault.BadInput.Errorf("the XML is cut short; copy the whole file, or %s", exportAgain))
		case err != nil:
			s.malformed("a tag is broken")
		}
		switch event.Type() {
		case gosax.EventEOF:
			return endOfFile
		case gosax.EventStart:
			return s.push(event.Bytes)
		case gosax.EventEnd:
			if name, _ := gosax.Name(event.Bytes); len(s.open) > 0 && bytes.Equal(name, s.current().name) {
				return s.pop()
			}
			s.malformed("%.40q closes no open element", event.Bytes)
		case gosax.EventComment:
			// gosax takes <!---> for a whole comment, and would read on inside it.
			if len(event.Bytes) < len("<!---->") {
				s.malformed("a comment starts with ->")
			}
		case gosax.EventText, gosax.EventCData:
			s.characters = event
			return text
		}
	}
	return endOfFile
}

func (s *scanner) push(tag []byte) tokenKind {
	if len(s.open) == maxDepth {
		s.fail(fault.TooLarge.Errorf("the XML is nested deeper than the limit of %d elements; %s", maxDepth, exportAgain))
		return endOfFile
	}
	before := len(s.tags)
	s.tags = append(s.tags, tag...)
	name, attributes := gosax.Name(s.tags[before:])
	s.open = append(s.open, element{name: name, attributes: attributes, tagsBefore: before})
	s.emptyElement = tag[len(tag)-2] == '/'
	return startTag
}

func (s *scanner) pop() tokenKind {
	s.tags = s.tags[:s.current().tagsBefore]
	s.open = s.open[:len(s.open)-1]
	return endTag
}

func (s *scanner) current() element { return s.open[len(s.open)-1] }

// nextChild moves to the next child of the open element at that depth, passing
// over what is left of the last one. It returns false at the element's end.
func (s *scanner) nextChild(depth int) bool {
	for len(s.open) >= depth {
		switch kind := s.next(); {
		case kind == endOfFile:
			return false
		case kind == startTag && len(s.open) == depth+1:
			return true
		}
	}
	return false
}

// children yields each child of the current element.
func (s *scanner) children(yield func(element) bool) {
	depth := len(s.open)
	for s.nextChild(depth) {
		if !yield(s.current()) {
			return
		}
	}
}

// content returns all the text up to the end of the current element.
func (s *scanner) content() []byte {
	var all []byte
	for depth := len(s.open); len(s.open) >= depth && s.err == nil; {
		if s.next() == text {
			all = append(all, s.text()...)
		}
	}
	return all
}

// text returns the current text token, decoded. It is valid until the next token.
func (s *scanner) text() []byte {
	raw := s.characters.Bytes
	if s.characters.Type() == gosax.EventCData {
		raw = bytes.TrimSuffix(bytes.TrimPrefix(raw, []byte("<![CDATA[")), []byte("]]>"))
		return bytes.ReplaceAll(bytes.ReplaceAll(raw, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	return s.unescape(raw)
}

// attribute returns an attribute's decoded value, or nil if the element lacks it.
func (s *scanner) attribute(e element, key string) []byte {
	for rest := e.attributes; len(rest) > 0; {
		var attribute gosax.Attribute
		var err error
		attribute, rest, err = gosax.NextAttribute(rest)
		if err != nil || len(attribute.Key) > 0 && len(attribute.Value) < len(`""`) {
			s.malformed("an attribute of <%.40s> has no quoted value", e.name)
			return nil
		}
		if string(attribute.Key) == key {
			return s.unescape(attribute.Value[1 : len(attribute.Value)-1])
		}
	}
	return nil
}

func (s *scanner) unescape(raw []byte) []byte {
	if bytes.IndexByte(raw, '&') < 0 && bytes.IndexByte(raw, '\r') < 0 {
		return raw
	}
	// Unescape works in place, and a tag may be read again.
	decoded, err := gosax.Unescape(bytes.Clone(raw))
	if err != nil {
		s.malformed("%.40q has a stray &", raw)
	}
	return decoded
}

func (s *scanner) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

// malformed fails with the current line's number.
func (s *scanner) malformed(format string, args ...any) {
	if s.err != nil {
		return
	}
	before, _ := io.ReadAll(io.LimitReader(charset.NewReader(s.data), int64(s.offset)))
	line := 1 + bytes.Count(before, []byte("\n"))
	s.fail(fault.BadInput.Errorf("the XML is damaged at line %d: %w; %s", line, fault.BadInput.Errorf(format, args...), exportAgain))
}
