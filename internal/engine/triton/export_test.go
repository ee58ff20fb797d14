package triton

// Notes has a value of each type that the reader keeps in its notes.
var Notes = []any{node{}}
