package sa

import (
	"testing"
	"time"
)

func TestLongAnswersAreRationed(t *testing.T) {
	var a allowances
	now := time.Now()
	granted := func(port uint16) (count int) {
		for a.spend(account{lid: port}, MaxTableSize, now) {
			count++
		}
		return count
	}
	if first, other := granted(1), granted(2); first != 4 || other != 4 || !a.spend(account{lid: 1}, 256, now) {
		t.Errorf("two ports got %d and %d of the longest answers, or the first no short one", first, other)
	}
	rest := 0
	for port := range uint16(100) {
		rest += granted(3 + port)
	}
	if now = now.Add(allowancePeriod); rest != 24 || granted(1) != 4 {
		t.Errorf("a hundred more ports got %d, or the next period brought none", rest)
	}
}
