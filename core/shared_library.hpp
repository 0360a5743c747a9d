#pragma once

#include <dlfcn.h>

#include "core/error.hpp"

namespace rankfold {

/// A library opened when it is first needed, so that other runs neither pay for loading it nor need it installed.
/// It stays loaded until the process ends.
class SharedLibrary {
 public:
  explicit SharedLibrary(const char* name) : handle_(dlopen(name, RTLD_NOW | RTLD_LOCAL)) {
    if (!handle_) throw RunError("{}; install it, or add its folder to LD_LIBRARY_PATH", dlerror());
  }

  /// `library.function<decltype(ncclSend)>("ncclSend")`
  template <class Function>
  Function* function(const char* name) const {
    void* address = dlsym(handle_, name);
    if (!address) throw RunError("{}; install a later version", dlerror());
    return reinterpret_cast<Function*>(address);
  }

 private:
  void* handle_;
};

}  // namespace rankfold
