package archive

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
)

// Bookmarks keep, by name, the offset at which a reading goes on. One that was never saved is 0.
type Bookmarks interface {
	Load(ctx context.Context, name string) (next int64, err error)
	Save(ctx context.Context, name string, next int64) error
}

const bookmarkFileVersion = 1

// BookmarkFile keeps bookmarks in a JSON file, which it removes when the last one is back at 0.
type BookmarkFile struct {
	Path string

	mu sync.Mutex
}

type bookmarkList struct {
	Version int              `json:"version"`
	Next    map[string]int64 `json:"next"`
}

// Load implements Bookmarks.
func (f *BookmarkFile) Load(_ context.Context, name string) (int64, error) {
	list, err := f.read()
	return list.Next[name], err
}

// Save implements Bookmarks. A power cut may bring an earlier bookmark back, which only repeats messages.
func (f *BookmarkFile) Save(_ context.Context, name string, next int64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	list, err := f.read()
	if err != nil {
		return err
	}
	list.Next[name] = next
	if next == 0 {
		delete(list.Next, name)
	}
	if len(list.Next) == 0 {
		if err := os.Remove(f.Path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	file, err := os.Create(f.Path + ".new")
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(list), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), f.Path)
}

func (f *BookmarkFile) read() (bookmarkList, error) {
	var list bookmarkList
	text, err := os.ReadFile(f.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return bookmarkList{Version: bookmarkFileVersion, Next: map[string]int64{}}, nil
	case err != nil:
		return list, err
	case json.Unmarshal(text, &list) != nil || list.Version != bookmarkFileVersion || list.Next == nil:
		return list, fmt.Errorf("%s is no bookmark file of version %d; upgrade this program, or name another file", f.Path, bookmarkFileVersion)
	}
	return list, nil
}
