package modbus

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Table is one of a unit's four address spaces.
type Table int32

// The tables. Coils and holding registers can be written.
const (
	Coils Table = iota + 1
	DiscreteInputs
	InputRegisters
	HoldingRegisters
)

// tableNames and tableDigits are in the order of the tables. A manual's numbers begin with the digit.
var tableNames = []string{"coil", "discrete", "input", "holding"}

const (
	tableDigits = "0134"
	// tableStride keeps the tables so far apart that no request can span two.
	tableStride = 100_000
)

// The most that one request can read.
const (
	MaxRegisters = 125
	MaxBits      = 2000
)

// HoldsBits reports whether each address has one bit, rather than sixteen.
func (t Table) HoldsBits() bool { return t == Coils || t == DiscreteInputs }

// Writable reports whether a master can write there.
func (t Table) Writable() bool { return t == Coils || t == HoldingRegisters }

// Register is a place in a table. Neighbours differ by one. The zero Register is none.
type Register int32

// At is the register with that address on the wire, which counts from 0.
func (t Table) At(address uint16) Register { return Register(t)*tableStride + Register(address) }

// Table is 0 for the zero Register.
func (r Register) Table() Table { return Table(r / tableStride) }

// Address is the one on the wire.
func (r Register) Address() uint16 { return uint16(r % tableStride) }

// Holds reports whether that many registers from r on are within its table.
func (r Register) Holds(count int) bool { return int(r.Address())+count <= math.MaxUint16+1 }

// String gives the number as manuals do.
func (r Register) String() string {
	if r == 0 {
		return "none"
	}
	return fmt.Sprintf("%c%04d", tableDigits[r.Table()-1], int(r.Address())+1)
}

var (
	manualNumber = regexp.MustCompile(`^([0134])(\d{4,5})$`)
	wireAddress  = regexp.MustCompile(`^(coil|discrete|input|holding)[ :]+(\w+)$`)
)

// UnmarshalText takes a manual's number of five or six digits, or a table's name and a wire address.
func (r *Register) UnmarshalText(text []byte) error {
	plain := strings.ToLower(strings.TrimSpace(string(text)))
	if parts := manualNumber.FindStringSubmatch(plain); parts != nil {
		number, _ := strconv.Atoi(parts[2])
		if number >= 1 && number <= math.MaxUint16+1 {
			*r = Table(strings.Index(tableDigits, parts[1]) + 1).At(uint16(number - 1))
			return nil
		}
	}
	if parts := wireAddress.FindStringSubmatch(plain); parts != nil {
		address, err := ParseUint(parts[2], 16)
		if err == nil {
			*r = Table(slices.Index(tableNames, parts[1]) + 1).At(uint16(address))
			return nil
		}
	}
	return fmt.Errorf("%q is no register. Write its number, from 40001 or 400001 (holding), 30001 (input), 10001 (discrete) "+
		"or 00001 (coil); or its table and its wire address from 0 to 65535, as in: holding 0x1F", text)
}
