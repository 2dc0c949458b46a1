package logtail

import "os"

// blockFile holds one log's blocks, and reuses the space of dropped ones. It is made on first use.
type blockFile struct {
	store *Store
	file  *os.File
	size  int64
	free  []int64
}

func (f *blockFile) write(data []byte) (offset int64, err error) {
	if len(f.free) == 0 {
		if err := f.grow(); err != nil {
			return 0, err
		}
	}
	// The space that was freed last has been written before, so writing there works on a full disk too.
	last := len(f.free) - 1
	offset = f.free[last]
	if _, err := f.file.WriteAt(data, offset); err != nil {
		return 0, err
	}
	f.free = f.free[:last]
	return offset, nil
}

func (f *blockFile) grow() (err error) {
	if f.file == nil {
		f.file, err = f.store.createFile()
		if err != nil {
			return err
		}
	}
	if err := f.store.reserveDisk(blockSize); err != nil {
		return err
	}
	f.markFree(f.size)
	f.size += blockSize
	return nil
}

func (f *blockFile) read(b block) ([]byte, error) {
	data := make([]byte, b.length)
	_, err := f.file.ReadAt(data, b.offset)
	return data, err
}

func (f *blockFile) markFree(offset int64) { f.free = append(f.free, offset) }

func (f *blockFile) close() {
	if f.file != nil {
		_ = f.file.Close() // nothing in it is wanted any more
	}
	f.store.freeDisk(f.size)
	f.file, f.size, f.free = nil, 0, nil
}
