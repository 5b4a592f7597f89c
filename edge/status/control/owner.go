package control

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"strconv"
	"syscall"
)

// BecomeOwner turns a process of root's into one of the user who owns dataDir, with that user's
// groups, so that files and ports behave as they will for the agent. It returns the user's name, or
// nothing if there was no need. There is no way back.
func BecomeOwner(dataDir string) (name string, err error) {
	var folder syscall.Stat_t
	if os.Geteuid() != 0 || syscall.Stat(dataDir, &folder) != nil || folder.Uid == 0 {
		return "", nil
	}
	name, groups := strconv.Itoa(int(folder.Uid)), []int{int(folder.Gid)}
	if owner, err := user.LookupId(name); err == nil {
		ids, err := owner.GroupIds()
		if err != nil {
			return "", fmt.Errorf("list the groups of %s: %w", owner.Username, err)
		}
		name, groups = owner.Username, nil
		for _, id := range append([]string{owner.Gid}, ids...) {
			if group, err := strconv.Atoi(id); err == nil {
				groups = append(groups, group)
			}
		}
	}
	if err := errors.Join(syscall.Setgroups(groups), syscall.Setgid(groups[0]), syscall.Setuid(int(folder.Uid))); err != nil {
		return "", fmt.Errorf("become the user %s: %w", name, err)
	}
	return name, nil
}

// actAsOwner fails for a user who is neither root nor the owner of the buffer's folder.
func actAsOwner(dir string) error {
	var folder syscall.Stat_t
	if err := syscall.Stat(dir, &folder); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no buffer in %s: no agent has run with this config yet", dir)
	} else if err != nil {
		return fmt.Errorf("%s: %w", dir, err)
	}
	if _, err := BecomeOwner(dir); err != nil || os.Geteuid() == int(folder.Uid) {
		return err
	}
	return fmt.Errorf("no agent is running, and %s belongs to another user: use sudo", dir)
}
