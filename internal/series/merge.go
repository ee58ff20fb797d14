package series

// Merge adds observations that were already sorted into the histogram's buckets.
func (s *Series) Merge(counts []uint64, sum float64) {
	for i, n := range counts {
		s.buckets[i] += n
		s.count += n
	}
	s.sum += sum
}
