package report

import (
	"encoding/xml"
	"io"
	"strings"

	"github.com/stampede/stampede/checker/internal/result"
)

type junitCounts struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Skipped  int    `xml:"skipped,attr"`
}

type junitSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	junitCounts
	Suite junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	junitCounts
	Cases []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
	Skipped *junitProblem `xml:"skipped"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr,omitempty"`
	Text    string `xml:",chardata"`
}

// JUnit writes one test case for each log. A violation is a failure, and any
// other verdict but a pass is an error, so that the file is red exactly when
// the exit code is not 0. An inconclusive log that is allowed counts as skipped.
func JUnit(w io.Writer, results []result.Result, allowInconclusive bool) error {
	suite := junitSuite{junitCounts: junitCounts{Name: "stampede", Tests: len(results)}}
	for _, r := range results {
		var text strings.Builder
		if err := Text(&text, r); err != nil {
			return err
		}
		c := junitCase{Name: name(r.Log), Class: "stampede"}
		problem := &junitProblem{Message: gist(r), Type: string(r.Verdict), Text: text.String()}
		switch {
		case r.Verdict == result.Pass:
			c.Output = text.String()
		case r.Verdict == result.Violation:
			c.Failure = problem
			suite.Failures++
		case r.Verdict == result.Inconclusive && allowInconclusive:
			c.Skipped, c.Output = &junitProblem{Message: gist(r)}, text.String()
			suite.Skipped++
		default:
			c.Error = problem
			suite.Errors++
		}
		suite.Cases = append(suite.Cases, c)
	}
	document, err := xml.MarshalIndent(junitSuites{junitCounts: suite.junitCounts, Suite: suite}, "", "  ")
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, xml.Header+string(document)+"\n")
	return err
}

// gist is the first thing to know about a result, in one line.
func gist(r result.Result) string {
	switch {
	case len(r.Findings) > 0:
		return headline(r.Model, r.Findings[0])
	case len(r.Reasons) > 0:
		return sentence(r.Reasons[0])
	default:
		return scope(r)
	}
}
