#pragma once

#include <dlfcn.h>

#include "core/error.hpp"
#include "core/python_host.hpp"

namespace rankfold {

/// The library of this name, or else the one that a Python package has brought. Null if there is neither.
inline void* open_library(const std::string& name, std::initializer_list<std::string_view> brought) {
  dlerror();  // which forgets an earlier failure
  void* handle = name.empty() ? nullptr : dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  const std::string other = handle ? "" : brought_by_python(brought);
  return other.empty() ? handle : dlopen(other.c_str(), RTLD_NOW | RTLD_LOCAL);
}

inline std::string why_not_opened() {
  const char* cause = dlerror();
  return cause ? cause : "it is not installed";
}

/// A library opened when it is first needed, so that other runs neither pay for loading it nor need it installed.
/// It stays loaded until the process ends.
class SharedLibrary {
 public:
  explicit SharedLibrary(const char* name, std::initializer_list<std::string_view> brought = {},
                         std::string_view remedy = "install it")
      : handle_(open_library(name, brought)) {
    if (!handle_) throw RunError("{}; {}, or add its folder to LD_LIBRARY_PATH", why_not_opened(), remedy);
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
