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

// scanner walks XML and checks that its elements nest. It decodes only the attributes that are
// asked for; with encoding/xml a plan would be slower than hwloc-calc. The first error ends the walk.
type scanner struct {
	events *gosax.Reader
	// open holds the start tags of the depth elements that the scanner is inside.
	open  [maxDepth]element
	depth int
	// started is set once the root element has begun.
	started  bool
	newlines int
	err      error
}

// element is a start tag, such as <object type="Core">. It is valid until the element ends.
type element []byte

func (e element) name() string {
	name, _ := gosax.Name(e)
	return string(name)
}

func newScanner(data []byte) *scanner {
	events := gosax.NewReaderSize(charset.NewReader(data), 8<<10)
	events.EmitSelfClosingTag = true
	return &scanner{events: events}
}

// next reads a tag, a text or a comment. It returns false at the end of the file, or on an error.
func (s *scanner) next() (gosax.Event, bool) {
	if s.err != nil {
		return gosax.Event{}, false
	}
	event, err := s.events.Event()
	switch token := event.Type(); {
	case errors.Is(err, io.EOF), token == gosax.EventEOF && s.depth > 0:
		s.fail(fault.BadInput.Errorf("the XML is cut short; copy the whole file, or %s", exportAgain))
	case err != nil:
		s.malformed("a tag is broken")
	case token == gosax.EventComment && len(event.Bytes) < len("<!---->"):
		// gosax takes <!---> for a whole comment, and would read on inside it.
		s.malformed("a comment starts with ->")
	case s.depth == 0 && (token == gosax.EventText || token == gosax.EventCData || token == gosax.EventStart && s.started):
		s.fail(outsideRoot(event.Bytes, s.started))
	case token == gosax.EventStart && s.depth == maxDepth:
		s.fail(fault.TooLarge.Errorf("the XML is nested deeper than the limit of %d elements; %s", maxDepth, exportAgain))
	case token == gosax.EventStart:
		s.open[s.depth] = append(s.open[s.depth][:0], event.Bytes...)
		s.depth, s.started = s.depth+1, true
	case token == gosax.EventEnd && (s.depth == 0 || element(event.Bytes).name() != s.open[s.depth-1].name()):
		s.malformed("%.40q closes no open element", event.Bytes)
	case token == gosax.EventEnd:
		s.depth--
	}
	// gosax gives <a/> twice, as a start and as an end.
	if event.Type() != gosax.EventEnd {
		s.newlines += bytes.Count(event.Bytes, []byte("\n"))
	}
	return event, s.err == nil && event.Type() != gosax.EventEOF
}

// children yields each child of the current element, and passes over what the caller leaves unread.
// At the start of the file it yields the root.
func (s *scanner) children(yield func(element) bool) {
	for depth := s.depth; s.depth >= depth; {
		event, more := s.next()
		if !more || event.Type() == gosax.EventStart && s.depth == depth+1 && !yield(s.open[depth]) {
			return
		}
	}
}

// content returns all the text up to the end of the current element.
func (s *scanner) content() string {
	var all []byte
	for depth := s.depth; s.depth >= depth && s.err == nil; {
		switch event, _ := s.next(); event.Type() {
		case gosax.EventText:
			all = append(all, s.unescape(event.Bytes)...)
		case gosax.EventCData:
			all = append(all, bytes.TrimSuffix(bytes.TrimPrefix(event.Bytes, []byte("<![CDATA[")), []byte("]]>"))...)
		}
	}
	return string(all)
}

// attribute returns an attribute's value without the space around it, or "" if the element lacks it.
func (s *scanner) attribute(e element, key string) string {
	for _, rest := gosax.Name(e); len(rest) > 0; {
		attribute, after, err := gosax.NextAttribute(rest)
		if err != nil || len(attribute.Key) > 0 && len(attribute.Value) < len(`""`) {
			s.malformed("an attribute of <%.40s> has no quoted value", e.name())
			break
		}
		if rest = after; string(attribute.Key) == key {
			return string(bytes.TrimSpace(s.unescape(attribute.Value[1 : len(attribute.Value)-1])))
		}
	}
	return ""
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

// fail keeps the first error. It does nothing for nil.
func (s *scanner) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

func (s *scanner) malformed(format string, args ...any) {
	s.fail(fault.BadInput.Errorf("the XML is damaged at line %d: %w; %s", 1+s.newlines, fault.BadInput.Errorf(format, args...), exportAgain))
}
