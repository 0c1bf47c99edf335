package tier

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/tiercache/tiercache/internal/watermark"
	"github.com/tiercache/tiercache/internal/wire"
	"github.com/tiercache/tiercache/strategy"
)

// checkDuration also catches a bare number, which would be nanoseconds.
func checkDuration(field string, d time.Duration) error {
	if d < time.Millisecond {
		return fmt.Errorf("%s is %v; give at least 1ms, with a unit, as in 5*time.Second", field, d)
	}
	return nil
}

// checkInterval is for a duration that may not be Forever, or anywhere near it.
func checkInterval(field string, d time.Duration) error {
	if d > time.Hour {
		return fmt.Errorf("%s is %v; give at most 1h, or zero for the default", field, d)
	}
	return checkDuration(field, d)
}

// checkOptional is for a duration that zero turns off, or sets to its default.
func checkOptional(field string, d time.Duration) error {
	if d == 0 {
		return nil
	}
	return checkDuration(field, d)
}

func checkShare(field string, share float64) error {
	if share >= 0 && share < 1 {
		return nil
	}
	return fmt.Errorf("%s is %v; give a share from 0 to below 1, such as 0.1 for 10%%", field, share)
}

func checkAuditShare(share float64) error {
	if share >= 0 && share <= 1 {
		return nil
	}
	return fmt.Errorf("Options.Audit.Share is %v; give a share from 0 to 1, such as 0.001 for 0.1%%", share)
}

func checkMode(field string, m Mode) error {
	if m > Shadow {
		return fmt.Errorf("%s is %d; give tier.On, tier.Off or tier.Shadow", field, m)
	}
	return nil
}

func checkLimiter(field string, limiter *strategy.Limiter) error {
	if running, waiting := limiter.Limits(); running < 1 || waiting < 0 {
		return fmt.Errorf("%s allows %d loads to run and %d to wait; call strategy.NewLimiter with at least 1 and 0", field, running, waiting)
	}
	return nil
}

// The functions below check one group of options, and fill in its defaults.

func resolveGuard[K comparable](o *strategy.Guard[K], integerKeys bool) error {
	if o.Keys == nil {
		if o.Filter != (strategy.Filter{}) || o.MaxAge != 0 || o.RebuildPause != 0 {
			return errors.New("Options.Guard.Keys is nil; give an iterator over the origin's keys")
		}
		return nil
	}
	if err := o.Filter.Validate(integerKeys); err != nil {
		return fmt.Errorf("Options.Guard.%w", err)
	}
	err := errors.Join(checkOptional("Options.Guard.MaxAge", o.MaxAge), checkOptional("Options.Guard.RebuildPause", o.RebuildPause))
	o.MaxAge = cmp.Or(o.MaxAge, time.Hour)
	o.RebuildPause = cmp.Or(o.RebuildPause, min(10*time.Second, o.MaxAge/10))
	return err
}

const maxHotKeys = 10_000

func resolveHotKeys(o *strategy.HotKeys, ttl time.Duration) error {
	switch {
	case *o == strategy.HotKeys{}:
		return nil
	case o.Top < 1 || o.Top > maxHotKeys:
		return fmt.Errorf("Options.HotKeys.Top is %d; give the number of keys, from 1 to %d", o.Top, maxHotKeys)
	case o.TTL != 0 && o.TTL < ttl:
		return fmt.Errorf("Options.HotKeys.TTL is %v; give at least Options.TTL, or zero", o.TTL)
	case !(o.MinRate >= 0):
		return errors.New("Options.HotKeys.MinRate is negative; give reads a second, or zero for 10")
	}
	o.MinRate, o.TTL = cmp.Or(o.MinRate, 10), cmp.Or(o.TTL, ttl)
	return nil
}

func resolveAlarm(o *strategy.Alarm) error {
	problems := []error{checkOptional("Options.Alarm.Window", o.Window), checkShare("Options.Alarm.Fall", o.Fall)}
	if o.MinReads < 0 {
		problems = append(problems, fmt.Errorf("Options.Alarm.MinReads is %d; give at least 1, or zero for 100", o.MinReads))
	}
	if o.OnDrop == nil && (o.Window != 0 || o.Fall != 0 || o.MinReads != 0) {
		problems = append(problems, errors.New("Options.Alarm.OnDrop is nil; give the function to call"))
	}
	o.Window, o.Fall, o.MinReads = cmp.Or(o.Window, 10*time.Second), cmp.Or(o.Fall, 0.2), cmp.Or(o.MinReads, 100)
	return errors.Join(problems...)
}

// checkFeed refuses a MaxStaleness that even a healthy relay could not keep.
func checkFeed(name string, maxStaleness, heartbeat time.Duration) error {
	if least := 2*heartbeat + watermark.UsualLag; maxStaleness < least {
		return fmt.Errorf("Options.MaxStaleness is %v, too short for Options.Feed; raise it to at least %v", maxStaleness, least)
	}
	return wire.CheckFeedName("Options.Feed", name)
}

// checkBatchWindow allows a window below a millisecond, but takes one below a microsecond for a
// number with no unit.
func checkBatchWindow(window time.Duration, hasLoadMany bool) error {
	switch {
	case window == 0:
	case window < time.Microsecond || window > time.Second:
		return fmt.Errorf("Options.BatchWindow is %v; give 1µs to 1s, with a unit, such as 2*time.Millisecond", window)
	case !hasLoadMany:
		return errors.New("Options.BatchWindow has no loader for several keys; set Options.LoadMany too")
	}
	return nil
}
