from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t, uintptr_t


cdef extern from "hashing.h" nogil:
    void prefetch(const void *address)
    void prefetch_to_write(const void *address)
    int leading_zeros(uint64_t word)
    uint32_t load32(const uint8_t *source)
    uint64_t load64(const uint8_t *source)
    uint64_t hash_bytes(const uint8_t *source, size_t size)
    bint same_bytes(const uint8_t *one, const uint8_t *other, size_t size)
    void copy_bytes(uint8_t *target, const uint8_t *source, size_t size)


cdef struct Column:
    # A borrowed Arrow array. Values have a fixed `width`, or else `offsets`. Without NULLs there is no `validity`.
    Py_ssize_t rows, width, first_bit
    const uint8_t *validity
    const int32_t *offsets
    const uint8_t *data


cdef inline uint8_t *address_of(buffer) except? NULL:
    return NULL if buffer is None else <uint8_t *><uintptr_t>buffer.address


cdef inline Column column_of(values) except *:
    buffers = values.buffers()
    cdef Column column = Column(len(values), 0, values.offset, NULL, NULL, address_of(buffers[len(buffers) - 1]))
    if values.null_count:
        column.validity = address_of(buffers[0])
    if len(buffers) == 3:
        column.offsets = <const int32_t *>address_of(buffers[1]) + column.first_bit
    else:
        column.width = values.type.byte_width
        column.data += column.first_bit * column.width
    return column


cdef inline bint is_valid(const Column *column, Py_ssize_t row) noexcept nogil:
    row += column.first_bit
    return column.validity == NULL or column.validity[row >> 3] >> (row & 7) & 1


cdef inline const uint8_t *value_at(const Column *column, Py_ssize_t row) noexcept nogil:
    return column.data + (row * column.width if column.width else column.offsets[row])


cdef inline Py_ssize_t size_at(const Column *column, Py_ssize_t row) noexcept nogil:
    return column.width if column.width else column.offsets[row + 1] - column.offsets[row]


cdef inline int64_t checked_size(int64_t size) except -1:
    if size >= <int64_t>1 << 31:
        from mappings.errors import DataflowError

        raise DataflowError("The values of one buffer take more than 2 GiB. Lower DefaultBufferMaxRows.")
    return size
