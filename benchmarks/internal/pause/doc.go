// Package pause sleeps for fractions of a millisecond.
//
// On Linux, an idle Go program waits for its timers in whole milliseconds. With
// time.Sleep, a delay of 0.5 ms in each direction becomes a round trip of over 2 ms.
package pause
