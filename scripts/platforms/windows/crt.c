/* Stands in for Microsoft's C start-up code, which may not be redistributed, so that Rust's
 * x86_64-pc-windows-msvc target links on Linux. It is for tests under Wine only: releases are built
 * on Windows. It is compiled twice, and with EXE defined it is only a program's entry point. */

void run_constructors(void);

#ifdef EXE

void ExitProcess(unsigned);
int main(int, char **);

/* Rust reads the command line by itself. */
void mainCRTStartup(void) {
  run_constructors();
  ExitProcess(main(0, 0));
}

#else

typedef void (*callback)(void);
#define IN_SECTION(name) __attribute__((section(name), used))

/* The linker sorts sections by name, so each pair encloses a list: constructors, callbacks for
 * thread-local storage, and that storage itself. */
IN_SECTION(".CRT$XCA") const callback first_constructor = 0;
IN_SECTION(".CRT$XCZ") const callback last_constructor = 0;
IN_SECTION(".CRT$XLA") const callback first_tls_callback = 0;
IN_SECTION(".CRT$XLZ") const callback last_tls_callback = 0;
IN_SECTION(".tls") char tls_start;
IN_SECTION(".tls$ZZZ") char tls_end;

unsigned _tls_index;
int _fltused;
const void *const _tls_used[5] = {&tls_start, &tls_end, &_tls_index, &first_tls_callback + 1};

/* The vtable that a panic's type descriptor points to, and the stack probe under MinGW's name. */
__asm__(".data\n.globl \"??_7type_info@@6B@\"\n\"??_7type_info@@6B@\": .quad 0\n"
        ".text\n.globl __chkstk\n__chkstk: jmp ___chkstk_ms");
__asm__(".section .drectve\n.ascii \" /DEFAULTLIB:ucrt /DEFAULTLIB:mingwex\"\n.text");

/* MinGW's mathematics reports a domain error here, and Rust does not ask. */
void __mingw_raise_matherr(int kind, const char *name, double first, double second, double result) {}

void run_constructors(void) {
  for (const callback *volatile next = &first_constructor; next != &last_constructor; next++)
    if (*next) (*next)();
}

int _DllMainCRTStartup(void *module, unsigned reason, void *reserved) {
  const unsigned process_attach = 1;
  if (reason == process_attach) run_constructors();
  return 1;
}

#endif
