// Package child runs a part of this program in a process of its own, on Linux,
// so that the part can tidy up after a recorder that is killed.
//
// The process is this program's own executable under another name. The package
// that has the part calls Main from its init function, so no main function needs to know.
package child
