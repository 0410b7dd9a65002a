package edn

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

// Limits on one entry, far above what a history holds.
const (
	MaxDepth  = 64
	MaxValues = 1 << 20
)

// Parser reads one value at a time. The zero Parser reads EDN.
type Parser struct {
	// JSON makes a colon a separator, as a comma is in EDN.
	JSON bool

	text  string
	at    int
	nodes []node
}

var (
	errDepth  = fmt.Errorf("over the limit of %d levels of nesting", MaxDepth)
	errValues = fmt.Errorf("over the limit of %d values in one entry", MaxValues)
)

// Parse reads the first value in text, and returns the offset of its end or of
// the error. It returns io.ErrUnexpectedEOF if text ends first. A tag is dropped.
func (p *Parser) Parse(text string) (v Value, end int, err error) {
	p.text, p.at, p.nodes = text, 0, p.nodes[:0]
	if err := p.value(0); err != nil {
		return nil, p.at, err
	}
	return p.nodes, p.at, nil
}

// ParseJSON reads text as exactly one JSON value.
func (p *Parser) ParseJSON(text []byte) (Value, error) {
	p.JSON = true
	v, _, err := p.Parse(string(text))
	if errors.Is(err, errDepth) || errors.Is(err, errValues) {
		return nil, err
	}
	// The grammar here is looser than JSON's, so the standard library has the last word.
	if err != nil || !json.Valid(text) {
		if strict := json.Unmarshal(text, new(json.RawMessage)); strict != nil {
			err = strict
		}
		return nil, fmt.Errorf("not JSON: %s", err.Error())
	}
	return v, nil
}

// Skip returns the length of the space and comments that text begins with.
func (p *Parser) Skip(text string) int {
	for at := 0; at < len(text); at++ {
		switch c := text[at]; {
		case c <= ' ' && isSpace(c), c == ',', c == ':' && p.JSON:
		case c == ';':
			length := strings.IndexAny(text[at:], "\r\n")
			if length < 0 {
				return len(text)
			}
			at += length
		default:
			return at
		}
	}
	return len(text)
}

func isSpace(c byte) bool { return c == ' ' || c >= '\t' && c <= '\r' }

// next moves to the next value or closing bracket, and returns its first byte.
func (p *Parser) next(depth int) (byte, error) {
	for {
		if p.at += p.Skip(p.text[p.at:]); p.at == len(p.text) {
			return 0, io.ErrUnexpectedEOF
		}
		if !strings.HasPrefix(p.text[p.at:], "#_") {
			return p.text[p.at], nil
		}
		kept := len(p.nodes)
		p.at += len("#_")
		if err := p.value(depth + 1); err != nil {
			return 0, err
		}
		p.nodes = p.nodes[:kept]
	}
}

func (p *Parser) value(depth int) error {
	switch {
	case depth >= MaxDepth:
		return errDepth
	case len(p.nodes) >= MaxValues:
		return errValues
	}
	c, err := p.next(depth)
	if err != nil {
		return err
	}
	switch rest := p.text[p.at:]; {
	case c == '"':
		return p.quoted()
	case c == '[':
		return p.collection(List, ']', depth)
	case c == '(':
		return p.collection(List, ')', depth)
	case c == '{':
		return p.collection(Map, '}', depth)
	case strings.HasPrefix(rest, "#{"):
		p.at++
		return p.collection(Set, '}', depth)
	case c == '#' && !strings.HasPrefix(rest, "##") && !strings.HasPrefix(rest, "#'"):
		p.token()
		return p.value(depth + 1)
	}
	text, kind := p.token(), Atom
	switch {
	case text == "":
		return fmt.Errorf("unexpected %q", c)
	case c == ':':
		kind = Keyword
	case len(text) == 3 && strings.EqualFold(text, "nil"), p.JSON && len(text) == 4 && strings.EqualFold(text, "null"):
		text, kind = "", Nil
	}
	p.nodes = append(p.nodes, node{text, 1, kind})
	return nil
}

func (p *Parser) token() string {
	start := p.at
	if p.text[p.at] == '\\' {
		p.at = min(p.at+2, len(p.text))
	}
	for ; p.at < len(p.text); p.at++ {
		switch c := p.text[p.at]; c {
		case ',', ';', '"', '(', ')', '[', ']', '{', '}':
			return p.text[start:p.at]
		default:
			if c <= ' ' || c == ':' && p.JSON {
				return p.text[start:p.at]
			}
		}
	}
	return p.text[start:]
}

func (p *Parser) collection(kind Kind, closing byte, depth int) error {
	head := len(p.nodes)
	p.nodes = append(p.nodes, node{kind: kind})
	p.at++
	for items := 0; ; items++ {
		c, err := p.next(depth)
		switch {
		case err != nil:
			return err
		case c == closing && kind == Map && items%2 == 1:
			return errors.New("a map has a key without a value")
		case c == closing:
			p.at++
			p.nodes[head].size = int32(len(p.nodes) - head)
			return nil
		}
		if err := p.value(depth + 1); err != nil {
			return err
		}
	}
}

func (p *Parser) quoted() error {
	escaped := false
	for end := p.at + 1; end < len(p.text); end++ {
		switch p.text[end] {
		case '\\':
			escaped = true
			end++
		case '\r':
			escaped = true
		case '"':
			text := p.text[p.at+1 : end]
			if escaped {
				text = unescape(text)
			}
			p.nodes = append(p.nodes, node{text, 1, String})
			p.at = end + 1
			return nil
		}
	}
	return io.ErrUnexpectedEOF
}
