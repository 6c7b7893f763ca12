package lists

import (
	"fmt"
	"slices"
	"testing"
)

func TestWhereLeavesItsInputAlone(t *testing.T) {
	numbers := []int{1, 2, 3, 4}
	even := Where(numbers, func(n int) bool { return n%2 == 0 })
	if !slices.Equal(even, []int{2, 4}) || !slices.Equal(numbers, []int{1, 2, 3, 4}) {
		t.Errorf("kept %v and left %v", even, numbers)
	}
}

func TestGroupsKeepTheOrderOfArrival(t *testing.T) {
	var groups Groups[string, int]
	groups.Add("z", 1)
	groups.Add("empty")
	groups.Add("a", 2, 3)
	groups.Add("empty")
	groups.Add("z", 4)
	got := ""
	for key, values := range groups.All() {
		got += fmt.Sprint(key, values)
	}
	if want := "z[1 4]empty[]a[2 3]"; got != want || groups.Len() != 3 {
		t.Errorf("got %d groups, %s; want 3, %s", groups.Len(), got, want)
	}
}

func TestGroupsOfOneSizeKeepTheirOrder(t *testing.T) {
	words, length := []string{"a", "bb", "ccc", "dd", "eee"}, func(word string) int { return len(word) }
	got := fmt.Sprint(LargestFirst(words, length), Commonest(words, length), Commonest(nil, length), Map(words, length))
	if want := "[[bb dd] [ccc eee] [a]] 2 0 [1 2 3 2 3]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
