// Package checker turns a log into a verdict. It needs no root and no network.
//
// A Violation comes with a witness, and stands even if the log is cut off or
// damaged further on. A Pass means that every operation was decided and that
// something was really tested. Trouble with the input is Invalid, and anything
// in between is Inconclusive; both come with reasons.
package checker
