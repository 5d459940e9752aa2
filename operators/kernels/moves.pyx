# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Moves the values of flat columns to other rows. Arrow's kernels check each index, and copy with a call each."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from operators.kernels.hashing cimport *

import numpy as np
import pyarrow as pa

cdef enum:
    AHEAD = 16  # rows
    WRITTEN_AHEAD = 128  # bytes: a processor follows a few runs of writes by itself, but not 64


def gather(values, const int32_t[::1] rows):
    cdef Column source = column_of(values)
    buffers = gather_fixed(source, rows) if source.width else gather_variable(source, rows)
    return pa.Array.from_buffers(values.type, rows.shape[0], [None, *buffers], null_count=0)


cdef gather_fixed(Column source, const int32_t[::1] rows):
    buffer = pa.allocate_buffer(source.width * rows.shape[0])
    cdef uint8_t *data = address_of(buffer)
    with nogil:
        # Each call is compiled for its own width.
        if source.width == 1:
            copy_each(data, source.data, rows, 1)
        elif source.width == 4:
            copy_each(data, source.data, rows, 4)
        elif source.width == 8:
            copy_each(data, source.data, rows, 8)
        else:
            copy_each(data, source.data, rows, source.width)
    return [buffer]


cdef inline void copy_each(
    uint8_t *target, const uint8_t *source, const int32_t[::1] rows, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(rows.shape[0]):
        copy_bytes(target + row * width, source + rows[row] * width, width)


cdef gather_variable(Column source, const int32_t[::1] rows):
    cdef Py_ssize_t count = rows.shape[0], row
    offset_buffer, start_buffer = pa.allocate_buffer(4 * (count + 1)), pa.allocate_buffer(4 * count)
    cdef int32_t *offsets = <int32_t *>address_of(offset_buffer)
    cdef int32_t *starts = <int32_t *>address_of(start_buffer)
    cdef int64_t total = 0
    with nogil:
        offsets[0] = 0
        for row in range(count):
            starts[row] = source.offsets[rows[row]]
            total += source.offsets[rows[row] + 1] - starts[row]
            offsets[row + 1] = <int32_t>total
    data_buffer = pa.allocate_buffer(checked_size(total))
    cdef uint8_t *data = address_of(data_buffer)
    with nogil:
        for row in range(count):
            if row + AHEAD < count:
                prefetch(source.data + starts[row + AHEAD])
            copy_bytes(data + offsets[row], source.data + starts[row], offsets[row + 1] - offsets[row])
    return [offset_buffer, data_buffer]


def scatter(arrays, type, const int32_t[::1] places):
    cdef Py_ssize_t rows = places.shape[0], count = len(arrays), number
    memory = pa.allocate_buffer(count * sizeof(Column))
    cdef Column *sources = <Column *>address_of(memory)
    cdef bint has_nulls = False
    for number in range(count):
        sources[number] = column_of(arrays[number])
        has_nulls |= sources[number].validity != NULL
    validity = scatter_validity(sources, count, &places[0], rows) if has_nulls else None
    if type.num_buffers == 3:
        buffers = scatter_variable(sources, count, &places[0], rows)
    else:
        buffers = [scatter_fixed(sources, count, &places[0], rows, type.byte_width)]
    return pa.Array.from_buffers(type, rows, [validity, *buffers])


cdef scatter_validity(const Column *sources, Py_ssize_t count, const int32_t *places, Py_ssize_t rows):
    buffer = pa.py_buffer(np.zeros((rows + 7) // 8, np.uint8))
    cdef uint8_t *bits = address_of(buffer)
    cdef Column source
    cdef Py_ssize_t row
    with nogil:
        for source in sources[:count]:
            for row in range(source.rows):
                bits[places[row] >> 3] |= is_valid(&source, row) << (places[row] & 7)
            places += source.rows
    return buffer


cdef scatter_fixed(const Column *sources, Py_ssize_t count, const int32_t *places, Py_ssize_t rows, Py_ssize_t width):
    buffer = pa.allocate_buffer(width * rows)
    cdef uint8_t *data = address_of(buffer)
    cdef Column source
    with nogil:
        for source in sources[:count]:
            if width == 1:
                place_each(data, source, places, 1)
            elif width == 8:
                place_each(data, source, places, 8)
            else:
                place_each(data, source, places, width)
            places += source.rows
    return buffer


cdef inline void place_each(uint8_t *target, Column source, const int32_t *places, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(source.rows):
        prefetch_to_write(target + places[row] * width + WRITTEN_AHEAD)
        copy_bytes(target + places[row] * width, source.data + row * width, width)


cdef scatter_variable(const Column *sources, Py_ssize_t count, const int32_t *places, Py_ssize_t rows):
    offset_buffer = pa.allocate_buffer(4 * (rows + 1))
    cdef int32_t *offsets = <int32_t *>address_of(offset_buffer)
    cdef const int32_t *place = places
    cdef Column source
    cdef Py_ssize_t row
    cdef int64_t total = 0
    with nogil:
        offsets[0] = 0
        for source in sources[:count]:
            for row in range(source.rows):
                prefetch_to_write(<uint8_t *>(offsets + place[row]) + WRITTEN_AHEAD)
                offsets[place[row] + 1] = source.offsets[row + 1] - source.offsets[row]
            place += source.rows
        for row in range(1, rows + 1):
            total += offsets[row]
            offsets[row] = <int32_t>total
    data_buffer = pa.allocate_buffer(checked_size(total))
    cdef uint8_t *data = address_of(data_buffer)
    cdef uint8_t *target
    with nogil:
        for source in sources[:count]:
            for row in range(source.rows):
                target = data + offsets[places[row]]
                prefetch(<uint8_t *>(offsets + places[row]) + WRITTEN_AHEAD)
                prefetch_to_write(target + WRITTEN_AHEAD)
                copy_bytes(target, source.data + source.offsets[row], source.offsets[row + 1] - source.offsets[row])
            places += source.rows
    return [offset_buffer, data_buffer]


def runs(values, const int64_t[:, ::1] bounds, Py_ssize_t rows):
    cdef Column source = column_of(values)
    cdef Py_ssize_t run, start, stop, row, size = 0, passed = 0, filled = 0
    for run in range(bounds.shape[0]):
        size += value_at(&source, bounds[run, 1]) - value_at(&source, bounds[run, 0])
    data_buffer = pa.allocate_buffer(size)
    offset_buffer = None if source.width else pa.allocate_buffer(4 * (rows + 1))
    validity = None if source.validity == NULL else pa.allocate_buffer(rows // 8 + 1)
    cdef uint8_t *data = address_of(data_buffer)
    cdef uint8_t *bits = address_of(validity)
    cdef int32_t *offsets = <int32_t *>address_of(offset_buffer)
    cdef int32_t shift
    with nogil:
        for run in range(bounds.shape[0]):
            start, stop = bounds[run, 0], bounds[run, 1]
            size = value_at(&source, stop) - value_at(&source, start)
            if size:
                memcpy(data + filled, value_at(&source, start), size)
            if offsets != NULL:
                shift = <int32_t>filled - source.offsets[start]
                for row in range(stop - start + 1):
                    offsets[passed + row] = source.offsets[start + row] + shift
            if bits != NULL:
                append_bits(bits, passed, source.validity, source.first_bit + start, stop - start)
            passed += stop - start
            filled += size
    buffers = [data_buffer] if source.width else [offset_buffer, data_buffer]
    return pa.Array.from_buffers(values.type, rows, [validity, *buffers])


cdef inline void append_bits(
    uint8_t *target, Py_ssize_t filled, const uint8_t *source, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t last_byte = (first + count - 1) >> 3, end = filled + count, step
    cdef unsigned int held = target[filled >> 3] & ((1 << (filled & 7)) - 1) if filled & 7 else 0, pair
    while filled < end:
        step = 8 - (filled & 7)
        pair = source[first >> 3] | source[min((first >> 3) + 1, last_byte)] << 8
        target[filled >> 3] = <uint8_t>(held | pair >> (first & 7) << (filled & 7))
        held, filled, first = 0, filled + step, first + step
