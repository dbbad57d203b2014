"""FarmHash's Fingerprint64 of up to 16 bytes, which is what `tf.strings.to_hash_bucket_fast` takes modulo."""

K0 = 0xC3A5C85C97CB3127
K2 = 0x9AE16A3B2F90404F
MASK = 2**64 - 1


def rotate(number, bits):
    number &= MASK
    return (number >> bits | number << (64 - bits)) & MASK


def shift_mix(number):
    number &= MASK
    return number ^ number >> 47


def combine(first, second, factor):
    mixed = shift_mix((first ^ second) * factor)
    return shift_mix((second ^ mixed) * factor) * factor & MASK


def fingerprint(data):
    size = len(data)
    assert 0 < size <= 16
    factor = K2 + 2 * size
    if size >= 8:
        head = int.from_bytes(data[:8], "little") + K2
        tail = int.from_bytes(data[-8:], "little")
        return combine(rotate(tail, 37) * factor + head, (rotate(head, 25) + tail) * factor, factor)
    if size >= 4:
        head = int.from_bytes(data[:4], "little")
        tail = int.from_bytes(data[-4:], "little")
        return combine(size + (head << 3), tail, factor)
    head = data[0] + (data[size // 2] << 8)
    tail = size + (data[-1] << 2)
    return shift_mix(head * K2 ^ tail * K0) * K2 & MASK
