// Loads the libraries that it is given.
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char** argv) {
    for (int index = 1; index < argc; ++index) {
        if (!dlopen(argv[index], RTLD_NOW | RTLD_GLOBAL)) return puts(dlerror());
    }
    return 0;
}
