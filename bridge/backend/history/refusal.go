package history

import "fmt"

// Refusal is an error that the query is to blame for, and not the database.
type Refusal struct{ cause error }

func refuse(format string, values ...any) error { return Refusal{fmt.Errorf(format, values...)} }

func (r Refusal) Error() string { return r.cause.Error() }

func (r Refusal) Unwrap() error { return r.cause }
