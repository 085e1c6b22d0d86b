// Scratch space.

// Zeros that start on a cache line, and share none with other threads' scratch. The system
// gives large ones page by page, so room for a long code costs nothing until it is used.
template <class T>
class Buffer {
public:
    explicit Buffer(Index count, bool zeroed = true) {
        const std::size_t n_bytes = count * sizeof(T) + 2 * CACHE_LINE;
        memory = (char*)(zeroed ? std::calloc(n_bytes, 1) : std::malloc(n_bytes));
        if (!memory) throw std::bad_alloc();
        start = (T*)(memory + CACHE_LINE - std::uintptr_t(memory) % CACHE_LINE);
    }
    ~Buffer() { std::free(memory); }
    Buffer(const Buffer&) = delete;
    INLINE operator T*() const { return start; }

private:
    char* memory;
    T* start;
};

// An object that is made when it is first needed, by the thread that needs it.
template <class T>
class Lazy {
public:
    template <class... Arguments>
    T& get(Arguments&&... arguments) {
        if (!object) object.reset(new T(arguments...));
        return *object;
    }

private:
    std::unique_ptr<T> object;
};

// Rows that were computed for one sample, by atom. The next sample takes over their memory.
template <class R>
class RowCache {
public:
    explicit RowCache(Index width) : width(width) {}

    Index size() const { return n_held; }
    void clear() { n_held = 0; }
    R* find(Index atom) const {
        for (Index i = n_held - 1; i >= 0; i--)
            if (entries[i].atom == atom) return *entries[i].row;
        return nullptr;
    }
    // Gives room for an atom's row.
    R* add(Index atom) {
        if (n_held == Index(entries.size()))
            entries.push_back({atom, std::make_unique<Buffer<R>>(width, false)});
        entries[n_held].atom = atom;
        return *entries[n_held++].row;
    }
    // Forgets the oldest rows until `most` are left, but none of the atoms `kept`.
    void trim(Index most, const int* kept, Index n_kept) {
        for (Index i = 0; i < n_held && n_held > most;) {
            if (std::count(kept, kept + n_kept, entries[i].atom))
                i++;
            else
                std::rotate(&entries[i], &entries[i] + 1, entries.data() + n_held--);
        }
    }

private:
    struct Held {
        Index atom;
        std::unique_ptr<Buffer<R>> row;
    };
    const Index width;
    std::vector<Held> entries;
    Index n_held = 0;
};
