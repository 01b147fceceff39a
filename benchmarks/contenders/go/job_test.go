package main

import "testing"

func TestVerificationNamesEachFault(t *testing.T) {
	for want, ran := range map[string][]int64{
		"":                                   {3, 1, 4, 2},
		"jobs were lost":                     {1, 2, 4},
		"jobs were repeated":                 {1, 2, 2, 3, 4},
		"jobs were lost and others repeated": {1, 1, 4, 4},
	} {
		tallies := make([]tally, 2)
		for i, number := range ran {
			job(&tallies[i%2], jobArg(0, number))
		}
		if got := fault(tallies, []int64{4}); got != want {
			t.Errorf("after jobs %v: got %q, want %q", ran, got, want)
		}
	}
}

func TestAGroupMustHaveEachOfItsCallbacksOnce(t *testing.T) {
	p := newMixedPool(2, 4)
	for number := int64(1); number <= 1000; number++ {
		p.submit(jobArg(0, number))
	}
	p.stop()
	for submitted, sound := range map[int64]bool{999: false, 1000: true, 1001: false} {
		if got := groupFault(p.sumsAfterWait, []int64{submitted}); (got == "") != sound {
			t.Errorf("after 1000 callbacks for %d jobs: got %q", submitted, got)
		}
	}
}
