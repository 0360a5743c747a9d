// rankfold._native, which only the package's own Python uses. rankfold/_native.pyi describes it.

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "algorithms/points/clouds.hpp"
#include "algorithms/vectors/galleries.hpp"
#include "core/cpu/parallel.hpp"
#include "core/python_host.hpp"
#include "python/arrays.hpp"
#include "python/context.hpp"
#ifdef RANKFOLD_WITH_PROGRAM
#include "program/session.hpp"
#endif

namespace rankfold::python {
namespace {

void translate(const std::exception_ptr& error, void* /*payload*/) {
  try {
    std::rethrow_exception(error);
  } catch (const Fault& fault) {
    set_python_error(fault);
  }
}

void define_arrays(nb::module_& module) {
  nb::class_<Array>(module, "Array").def(nb::init<nb::handle, const char*, bool, bool>()).def_ro("gpu", &Array::gpu);
  nb::class_<Streamed>(module, "Streamed")
      .def(
          "__init__",
          [](Streamed* self, const char* role, const std::string& dtype, const Shape& shape, const nb::callable& move,
             Index chunk_rows, const nb::object& labels) {
            new (self) Streamed{dtype_named(dtype, role), shape, move, chunk_rows, labels};
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  nb::class_<Wanted>(module, "Wanted").def(nb::init<nb::callable, bool>());
  nb::class_<Tree>(module, "Tree")
      .def_prop_ro("shape", [](const Tree& tree) { return tree.points.shape; })
      .def_prop_ro("gpu", [](const Tree& tree) { return tree.cloud->gpu(); });
  nb::class_<Gallery>(module, "Gallery")
      .def_prop_ro("shape", [](const Gallery& gallery) { return gallery.rows.shape; })
      .def_prop_ro("metric", [](const Gallery& gallery) { return name_of(gallery.kept->metric()); })
      .def_prop_ro("gpu", [](const Gallery& gallery) { return gallery.kept->gpu(); });
  module.def("array_keywords", array_keywords);
  module.def("check_dtype", [](const std::string& name, const char* role) { dtype_named(name, role); });
  module.def("allocate_on_gpu", allocate_on_gpu);
}

void define_calls(nb::module_& module) {
  nb::class_<Report>(module, "Report")
      .def_ro("tree", &Report::tree)
      .def_ro("gallery", &Report::gallery)
      .def_prop_ro("notices",
                   [](const Report& report) {
                     nb::list notices;
                     for (const std::string& notice : report.facts.notices)
                       notices.append(to_python(spelled(notice, Dialect::python)));
                     return notices;
                   })
      .def("json", [](const Report& report) {
        return whole_summary(report.command, report.facts, report.summary, Dialect::python).json();
      });
  nb::class_<Context>(module, "Context", nb::is_weak_referenceable())
      .def(nb::init<std::optional<int>>(), nb::arg().none())
      .def(
          "run",
          [](Context& context, const std::string& job, const nb::list& operands, const nb::dict& options,
             const nb::dict& inputs, const nb::dict& outputs, std::optional<int> device,
             std::optional<std::uintptr_t> stream, nb::handle progress) {
            return context.run(job, {operands, options, inputs, outputs}, {device, stream, progress});
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg().none())
      .def("fail", &Context::fail)
      .def("rest", &Context::rest)
      .def("abandon", &Context::abandon);
  module.def("release_cached_memory", release_cached_memory);
  module.def("end_idle_threads", end_idle_threads);
}

std::string encoded(nb::handle path) {
  const auto bytes = nb::cast<nb::bytes>(nb::module_::import_("os").attr("fsencode")(path));
  return {bytes.c_str(), bytes.size()};
}

void describe_host() {
  const nb::module_ system = nb::module_::import_("sys");
  PythonHost& host = python_host();
  const nb::object executable = system.attr("executable");
  if (nb::isinstance<nb::str>(executable) && nb::len(executable) > 0) host.executable = encoded(executable);
  // No library is taken from the working folder.
  for (const nb::handle folder : system.attr("path")) {
    if (nb::isinstance<nb::str>(folder) && encoded(folder).starts_with('/')) host.folders.push_back(encoded(folder));
  }
  host.folders.push_back(encoded(system.attr("prefix")));
}

}  // namespace
}  // namespace rankfold::python

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's macro
  using namespace rankfold::python;
  nb::set_leak_warnings(false);  // a communicator may hold its context past the interpreter's end
  nb::register_exception_translator(translate);
  module.attr("version") = RANKFOLD_VERSION;
  define_arrays(module);
  define_calls(module);
  describe_host();
#ifdef RANKFOLD_WITH_PROGRAM
  module.def("run_program", [](const nb::list& given) {
    std::vector<std::string> words;
    for (const nb::handle word : given) words.push_back(encoded(word));
    return rankfold::program::run_program(words, RANKFOLD_VERSION);
  });
#endif
}
