# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Columns to one binary value for each row, and back.

A value of fixed width is a byte that is 0 for NULL, then its bytes, or zeros. Any other is its size plus one (0 for
NULL), then its bytes; from 254 bytes on, the size is a byte of 255 and four more.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from operators.kernels.hashing cimport *

import numpy as np
import pyarrow as pa

cdef enum:
    LONG = 255


def pack(columns, Py_ssize_t rows):
    cdef Column column
    cdef Py_ssize_t row, size, fixed = 0
    cdef int64_t total = 0
    offset_buffer = pa.allocate_buffer(4 * (rows + 1))
    cdef int32_t *offsets = <int32_t *>address_of(offset_buffer)
    # Each row's size, then its start, then a cursor that moves to its end: which is the start of the next.
    cdef int32_t *cursors = offsets + 1
    memset(offsets, 0, 4 * (rows + 1))
    for values in columns:
        column = column_of(values)
        fixed += 1 + column.width
        if not column.width:
            with nogil:
                for row in range(rows):
                    size = size_at(&column, row) if is_valid(&column, row) else 0
                    size += 4 * (size + 1 >= LONG)
                    cursors[row] += <int32_t>size
                    total += size
    data_buffer = pa.allocate_buffer(checked_size(total + fixed * rows))
    cdef uint8_t *data = address_of(data_buffer)
    total = 0
    with nogil:
        for row in range(rows):
            size = cursors[row] + fixed
            cursors[row] = <int32_t>total
            total += size
    for values in columns:
        column = column_of(values)
        with nogil:
            if column.width:
                put_fixed(column, data, cursors)
            else:
                put_variable(column, data, cursors)
    return pa.Array.from_buffers(pa.binary(), rows, [None, offset_buffer, data_buffer], null_count=0)


cdef void put_fixed(Column column, uint8_t *data, int32_t *cursors) noexcept nogil:
    cdef Py_ssize_t row
    cdef uint8_t *target
    for row in range(column.rows):
        target = data + cursors[row]
        cursors[row] += <int32_t>(1 + column.width)
        if is_valid(&column, row):
            target[0] = 1
            copy_bytes(target + 1, column.data + row * column.width, column.width)
        else:
            memset(target, 0, 1 + column.width)


cdef void put_variable(Column column, uint8_t *data, int32_t *cursors) noexcept nogil:
    cdef Py_ssize_t row
    cdef uint32_t size
    cdef uint8_t *target
    for row in range(column.rows):
        target = data + cursors[row]
        size = column.offsets[row + 1] - column.offsets[row]
        if not is_valid(&column, row):
            target[0] = size = 0
        elif size + 1 < LONG:
            target[0] = <uint8_t>(size + 1)
        else:
            target[0] = LONG
            memcpy(target + 1, &size, 4)
            target += 4
        target += 1
        copy_bytes(target, column.data + column.offsets[row], size)
        cursors[row] = <int32_t>(target + size - data)


def unpack(packed, types):
    cdef Column source = column_of(packed)
    cdef Py_ssize_t row
    cdef int64_t[::1] cursors = np.empty(source.rows, np.int64)
    for row in range(source.rows):
        cursors[row] = value_at(&source, row) - source.data if is_valid(&source, row) else -1
    columns = []
    for type in types:
        validity = pa.py_buffer(np.zeros((source.rows + 7) // 8, np.uint8))
        if type.num_buffers == 3:
            buffers = get_variable(source.data, cursors, address_of(validity))
        else:
            buffers = get_fixed(source.data, cursors, address_of(validity), type.byte_width)
        columns.append(pa.Array.from_buffers(type, source.rows, [validity, *buffers]))
    return columns


cdef get_fixed(const uint8_t *source, int64_t[::1] cursors, uint8_t *validity, Py_ssize_t width):
    buffer = pa.allocate_buffer(width * cursors.shape[0])
    cdef uint8_t *data = address_of(buffer)
    cdef Py_ssize_t row
    with nogil:
        for row in range(cursors.shape[0]):
            if cursors[row] < 0:
                memset(data + row * width, 0, width)
            else:
                validity[row >> 3] |= source[cursors[row]] << (row & 7)
                copy_bytes(data + row * width, source + cursors[row] + 1, width)
                cursors[row] += 1 + width
    return [buffer]


cdef get_variable(const uint8_t *source, int64_t[::1] cursors, uint8_t *validity):
    offset_buffer = pa.allocate_buffer(4 * (cursors.shape[0] + 1))
    cdef int32_t *offsets = <int32_t *>address_of(offset_buffer)
    cdef Py_ssize_t row, size
    with nogil:
        offsets[0] = 0
        for row in range(cursors.shape[0]):
            size = 0
            if cursors[row] >= 0:
                size = source[cursors[row]]
                cursors[row] += 1
                validity[row >> 3] |= (size != 0) << (row & 7)
                if size == LONG:
                    size = load32(source + cursors[row])
                    cursors[row] += 4
                elif size:
                    size -= 1
            offsets[row + 1] = offsets[row] + <int32_t>size
    data_buffer = pa.allocate_buffer(offsets[cursors.shape[0]])
    cdef uint8_t *data = address_of(data_buffer)
    with nogil:
        for row in range(cursors.shape[0]):
            size = offsets[row + 1] - offsets[row]
            if size:
                copy_bytes(data + offsets[row], source + cursors[row], size)
                cursors[row] += size
    return [offset_buffer, data_buffer]
