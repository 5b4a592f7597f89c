package buffer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/weighbridge-io/weighbridge/edge/buffer/internal/badgerlog"
	"github.com/weighbridge-io/weighbridge/edge/buffer/internal/disk"
)

// Format 1 has the same segments and the same commits, but keeps the commits in journals: Badger
// databases of which only the value log was synced. They count as the lap before the ring's first,
// and go once the ring has a snapshot and their parcels have left them. So each step of a migration
// is one that the buffer takes anyway, and may be interrupted like any other.
const (
	journalPrefix = "journal-"
	journalFormat = journalPrefix + "%010d-%08x"
	// lastName is the file with the number of the last commit in the journals.
	lastName = "LAST"
)

// oldJournals are in order.
type oldJournals struct {
	names   []string
	damaged bool
}

func journalSalt(name string) (salt badgerlog.Salt, isJournal bool) {
	var serial uint64
	_, err := fmt.Sscanf(name, journalFormat, &serial, &salt)
	return salt, err == nil && name == fmt.Sprintf(journalFormat, serial, salt)
}

func (j *oldJournals) read(f *folder, visit func(badgerlog.Value)) error {
	for _, name := range j.names {
		salt, _ := journalSalt(name)
		if err := badgerlog.Salvage(f.path(name), salt, visit); err != nil {
			return err
		}
	}
	return nil
}

// readLast gives a number that the journals must reach. It is not known if the file is missing or damaged.
func readLast(f *folder) (number uint64, known bool, err error) {
	data, err := os.ReadFile(f.path(lastName))
	if err != nil && !disk.IsDamage(err) {
		return 0, false, err
	}
	if len(data) != 12 || binary.BigEndian.Uint32(data[8:]) != badgerlog.Salt(1).Sum(data[:8]) {
		return 0, false, nil
	}
	return binary.BigEndian.Uint64(data), true, nil
}

// remove goes from the oldest on, or a failed commit could outlive the one that voided it.
func (j *oldJournals) remove(s *shared) error {
	if err := os.Remove(s.folder.path(lastName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for ; len(j.names) > 0; j.names = j.names[1:] {
		if err := s.dispose(j.names[0], j.damaged); err != nil {
			return err
		}
	}
	s.log.Info("the buffer has been migrated", "format", FormatVersion)
	return nil
}
