"""/tmp is closed, but a program that needs no name there still works."""


def test_the_c_librarys_tmpfile_works_although_tmp_is_closed(python):
    python("""
        import ctypes
        libc = ctypes.CDLL(None)
        libc.tmpfile.restype = ctypes.c_void_p
        assert (stream := libc.tmpfile())
        fd = libc.fileno(ctypes.c_void_p(stream))
        assert os.write(fd, b"kept") and os.pread(fd, 9, 0) == b"kept"
        assert os.readlink(f"/proc/self/fd/{fd}").startswith(os.environ["TMPDIR"])
        assert libc.open(b"/tmp", os.O_RDONLY | os.O_DIRECTORY) == -1
    """)
