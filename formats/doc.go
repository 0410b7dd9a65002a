// Package formats holds the events of a Stampede log and its stored forms: the
// compressed Arrow log, JSON Lines, and the histories that Jepsen writes.
//
// A log is a Header and one total order of Events. Calls and outcomes are
// separate events, so every prefix of a log is a valid history. It holds what
// was observed, never a judgement. docs/log-format.md gives the byte layout.
//
// Each form's syntax and limits are in a package below internal: arrowlog, jsonl
// and jepsen. The files here that are named after them give the syntax its meaning as Events.
package formats
