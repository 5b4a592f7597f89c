package buffer

import (
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"strings"

	"github.com/weighbridge-io/weighbridge/edge/buffer/internal/disk"
)

// FormatVersion is the version of the disk format that this code writes, and the newest it reads.
const FormatVersion = 2

const (
	formatName = "FORMAT"
	formatLine = "weighbridge buffer %d\n"
)

// formatText is the content of the file: the line that every version reads, and one with its checksum.
func formatText(version uint64) (first, second string) {
	first = fmt.Sprintf(formatLine, version)
	return first, fmt.Sprintf("crc32 %08x\n", crc32.ChecksumIEEE([]byte(first)))
}

// checkFormat refuses a folder of a newer version. It lets a missing or damaged mark pass.
func (f *folder) checkFormat() error {
	content, err := os.ReadFile(f.path(formatName))
	if err != nil && !disk.IsDamage(err) {
		return err
	}
	text := string(content)
	first, second := formatText(FormatVersion)
	f.marked = text == first+second
	if f.marked || text == "" || text == fmt.Sprintf(formatLine, 1) {
		return nil
	}
	// A flipped bit can raise the number. Our own checksum, or a journal beside a mark that has none, shows that.
	journals, _ := fs.Glob(os.DirFS(f.dir.Name()), journalPrefix+"*")
	ofFormat1 := strings.Count(text, "\n") == 1 && len(journals) > 0
	var version uint64
	_, err = fmt.Sscanf(text, formatLine, &version)
	if err == nil && version > FormatVersion && !strings.HasSuffix(text, second) && !ofFormat1 {
		return fmt.Errorf("%w (format %d, and this one reads up to %d): install that version again, "+
			"or move the folder away to start empty", ErrNewerFormat, version, FormatVersion)
	}
	f.log.Warn("a buffer file that holds no messages is damaged, and will be written again", "file", f.path(formatName))
	return nil
}

// markFormat makes older versions refuse the folder. Only the committer calls it.
func (f *folder) markFormat() error {
	if f.marked {
		return nil
	}
	first, second := formatText(FormatVersion)
	temporary := temporaryPrefix + formatName
	if err := os.WriteFile(f.path(temporary), []byte(first+second), 0o600); err != nil {
		return err
	}
	if err := disk.SyncPath(f.path(temporary)); err != nil {
		return err
	}
	err := f.rename(temporary, formatName)
	f.marked = err == nil
	return err
}
