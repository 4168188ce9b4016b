"""Works out the bytes that make an x86-64 vDSO add an offset to the wall clock. There is no I/O here.

The vDSO is the small library that the kernel maps into every process, and through which libc, Go and the
rest read the time. A stub goes at its end, and its three clock functions become jumps to the stub.
"""

import re
import struct
from dataclasses import dataclass

#: The stub begins with two timespecs and a byte that holds the position of the one in use. A new offset
#: goes into the other, so that no running thread reads half of it.
_TIMESPEC = struct.Struct("<qq")
_SELECTOR, _DATA_SIZE = 0x20, 0x28
_ENTRIES = {b"__vdso_clock_gettime": 0x28, b"__vdso_gettimeofday": 0x81, b"__vdso_time": 0xC9}
_CODE = """
83ff0b          # clock_gettime: cmp edi, 11
0f87b6000000    #     ja original
b821090000      #     mov eax, 0x921              CLOCK_REALTIME, its _COARSE and _ALARM, and CLOCK_TAI
0fa3f8          #     bt eax, edi
0f83a8000000    #     jnc original
56              #     push rsi
e8a2000000      #     call original
5e              #     pop rsi
85c0            #     test eax, eax
7536            #     jnz 2f
0fb60dcfffffff  #     movzx ecx, byte [selector]
488d15a8ffffff  #     lea rdx, [timespecs]
4801ca          #     add rdx, rcx
488b4e08        #     mov rcx, [rsi+8]
48034a08        #     add rcx, [rdx+8]
488b12          #     mov rdx, [rdx]
4881f900ca9a3b  #     cmp rcx, 1000000000
720a            #     jb 1f
4881e900ca9a3b  #     sub rcx, 1000000000
48ffc2          #     inc rdx
480116          # 1:  add [rsi], rdx
48894e08        #     mov [rsi+8], rcx
c3              # 2:  ret
57              # gettimeofday: push rdi
4883ec10        #     sub rsp, 16
31c0            #     xor eax, eax
4885f6          #     test rsi, rsi
7406            #     jz 1f
31ff            #     xor edi, edi                the kernel fills in the time zone
b060            #     mov al, SYS_gettimeofday
0f05            #     syscall
48837c241000    # 1:  cmp qword [rsp+16], 0
7429            #     je 2f
31ff            #     xor edi, edi                CLOCK_REALTIME
4889e6          #     mov rsi, rsp
e883ffffff      #     call clock_gettime
488b7c2410      #     mov rdi, [rsp+16]
488b0424        #     mov rax, [rsp]
488907          #     mov [rdi], rax
8b442408        #     mov eax, [rsp+8]
31d2            #     xor edx, edx
b9e8030000      #     mov ecx, 1000
f7f1            #     div ecx
48894708        #     mov [rdi+8], rax
31c0            #     xor eax, eax
4883c418        # 2:  add rsp, 24
c3              #     ret
57              # time: push rdi
4883ec10        #     sub rsp, 16
bf05000000      #     mov edi, 5                  CLOCK_REALTIME_COARSE
4889e6          #     mov rsi, rsp
e84dffffff      #     call clock_gettime
58              #     pop rax
59              #     pop rcx
5f              #     pop rdi
4885ff          #     test rdi, rdi
7403            #     jz 1f
488907          #     mov [rdi], rax
c3              # 1:  ret
                # original: made by `_original`
"""
_BY_SYSTEM_CALL = bytes.fromhex("b8e4000000 0f05 c3")  # mov eax, SYS_clock_gettime; syscall; ret
_JUMP, _JUMP_SIZE, _ORIGINAL_SIZE = b"\xe9", 5, 16
#: Instructions that open functions and work at any address: endbr64, push, and work among registers.
_MOVABLE = re.compile(
    rb"\xf3\x0f\x1e\xfa|\x41?[\x50-\x57]|[\x40-\x4f]?(?:[\x31\x63\x85\x89][\xc0-\xff]|\x83[\xc0-\xff].)",
    re.DOTALL,
)
_PT_LOAD, _SHT_DYNSYM = 1, 11

#: A position in the vDSO, and the bytes to put there.
Write = tuple[int, bytes]


@dataclass(frozen=True, slots=True)
class Patch:
    """For the vDSO `image`, which is the same in every 64-bit process until the kernel restarts."""

    image: bytes
    start: int
    code: bytes
    jumps: tuple[Write, ...]

    @classmethod
    def of(cls, image: bytes) -> "Patch":
        """Raises ValueError for a vDSO that cannot be patched."""
        try:
            functions, loaded = _functions(image), _loaded_size(image)
        except (struct.error, IndexError, StopIteration):
            raise ValueError("the kernel's vDSO cannot be read") from None
        if any(functions.get(name, (0, 0))[1] < _JUMP_SIZE for name in _ENTRIES):
            raise ValueError("the kernel's vDSO lacks a clock function")
        code = bytes.fromhex(re.sub("#.*", "", _CODE))
        start = (len(image) - _DATA_SIZE - len(code) - _ORIGINAL_SIZE) & ~15
        if start < loaded:
            raise ValueError("the kernel's vDSO has no spare room")
        code += _original(image, functions[b"__vdso_clock_gettime"][0], start + _DATA_SIZE + len(code))
        entries = [(functions[name][0], start + entry) for name, entry in _ENTRIES.items()]
        return cls(image, start, code, tuple((source, _jump(source, target)) for source, target in entries))

    def install(self, nanoseconds: int) -> list[Write]:
        """Safe only while the process's one thread is outside the vDSO."""
        return [(self.start, _timespec(nanoseconds).ljust(_DATA_SIZE, b"\0") + self.code), *self.jumps]

    def is_in(self, found: bytes) -> bool:
        return all(found[at : at + len(jump)] == jump for at, jump in self.jumps)

    def move(self, found: bytes, nanoseconds: int) -> list[Write]:
        """Changes the offset in a patched vDSO, unless it is right. This is safe while the process runs."""
        used, wanted = found[self.start + _SELECTOR], _timespec(nanoseconds)
        if found.startswith(wanted, self.start + used):
            return []
        spare = 0 if used else _TIMESPEC.size
        return [(self.start + spare, wanted), (self.start + _SELECTOR, bytes([spare]))]


def _timespec(nanoseconds: int) -> bytes:
    return _TIMESPEC.pack(*divmod(nanoseconds, 10**9))


def _jump(source: int, target: int) -> bytes:
    return _JUMP + struct.pack("<i", target - source - _JUMP_SIZE)


def _original(image: bytes, function: int, at: int) -> bytes:
    """Code for position `at` that does what clock_gettime did before a jump replaced its first bytes."""
    end = function
    while end < function + _JUMP_SIZE:
        if image.startswith(_JUMP, end):
            end, kept = end + _JUMP_SIZE + struct.unpack_from("<i", image, end + 1)[0], image[function:end]
            return kept + _jump(at + len(kept), end)
        if not (instruction := _MOVABLE.match(image, end)):
            return _BY_SYSTEM_CALL  # slower, but right
        end = instruction.end()
    return image[function:end] + _jump(at + end - function, end)


def _loaded_size(image: bytes) -> int:
    """What follows is padding, and tables that only debuggers read."""
    (table,), (size, count) = struct.unpack_from("<Q", image, 32), struct.unpack_from("<HH", image, 54)
    segments = (struct.unpack_from("<I4xQ16xQ", image, table + n * size) for n in range(count))
    return next(int(offset + length) for kind, offset, length in segments if kind == _PT_LOAD)


def _functions(image: bytes) -> dict[bytes, tuple[int, int]]:
    """The position and size of each symbol. The vDSO is linked at address 0."""
    (table,), (size, count) = struct.unpack_from("<Q", image, 40), struct.unpack_from("<HH", image, 58)
    sections = [struct.unpack_from("<4xI16xQQI", image, table + n * size) for n in range(count)]
    _, offset, length, link = next(section for section in sections if section[0] == _SHT_DYNSYM)
    names = image[sections[link][1] :]
    symbols = struct.iter_unpack("<I4xQQ", image[offset : offset + length])
    return {names[name : names.index(b"\0", name)]: (value, span) for name, value, span in symbols}
