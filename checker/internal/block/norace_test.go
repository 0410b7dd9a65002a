//go:build !race

package block

const share = 1
