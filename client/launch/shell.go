package launch

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// Quote returns a word as sh must be given it. The word may hold any byte but NUL.
func Quote(word string) string {
	if quoted, err := syntax.Quote(word, syntax.LangPOSIX); err == nil {
		return quoted
	}
	// syntax.Quote refuses what is not printable, which single quotes carry as it is.
	return singleQuote(word)
}

func singleQuote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// Join is the reverse of Split: it quotes each word for sh.
func Join(words []string) string { return joinQuoted(words, Quote) }

func joinQuoted(words []string, quote func(string) string) string {
	return strings.Join(lists.Map(words, quote), " ")
}

// assignment returns NAME=value for sh.
func (v Variable) assignment() string { return v.Name + "=" + Quote(v.Value) }

// Split splits text into words and removes their quotes, as sh does. It expands nothing.
func Split(text string) ([]string, error) {
	var words []string
	for word, err := range syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).WordsSeq(strings.NewReader(text)) {
		if err != nil {
			return nil, fault.Invalid.Errorf("%w; write words as for sh", err)
		}
		literal, ok := unquote(word.Parts, false)
		if !ok {
			return nil, fault.Invalid.Errorf("$ and ` are not expanded here; let your shell expand them, or put them in single quotes")
		}
		words = append(words, literal)
	}
	return words, nil
}

func unquote(parts []syntax.WordPart, inDoubleQuotes bool) (string, bool) {
	var text strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.SglQuoted:
			text.WriteString(part.Value)
		case *syntax.DblQuoted:
			inner, ok := unquote(part.Parts, true)
			if !ok {
				return "", false
			}
			text.WriteString(inner)
		case *syntax.Lit:
			for i, value := 0, part.Value; i < len(value); i++ {
				if value[i] == '\\' && i+1 < len(value) && (!inDoubleQuotes || strings.ContainsAny(value[i+1:i+2], "\"\\$`")) {
					i++
				}
				text.WriteByte(value[i])
			}
		default:
			return "", false
		}
	}
	return text.String(), true
}
