#include "python/labels.hpp"

#include <span>

#include "io/arrays/memory.hpp"
#include "io/conventions/conventions.hpp"
#include "python/arrays.hpp"

namespace rankfold::python {
namespace {

/// A text, or an Array.
io::Attribute attribute_of(nb::handle value) {
  if (nb::isinstance<nb::str>(value)) return io::Attribute::of(from_python(value));
  const View& view = nb::cast<const Array&>(value).view;
  io::Attribute attribute{.dtype = view.dtype, .shape = view.shape};
  visit(view.dtype, [&]<class T>(T) {
    using Number = std::conditional_t<std::is_same_v<T, Half>, float, T>;
    for (const T number : std::span(static_cast<const T*>(view.data), element_count(view.shape, "an attribute"))) {
      attribute.numbers.push_back(static_cast<Number>(number));
    }
  });
  return attribute;
}

io::AttributeMap attributes_of(nb::handle owner) {
  io::AttributeMap attributes;
  for (const auto [name, value] : nb::dict(owner.attr("attributes")))
    attributes[from_python(name)] = attribute_of(value);
  return attributes;
}

io::Axis axis_of(nb::handle axis) {
  const std::string name = from_python(axis.attr("name"));
  const io::AttributeMap attributes = attributes_of(axis);
  const nb::object coordinates = axis.attr("coordinates");
  if (coordinates.is_none()) return io::axis_of(name, io::lookup_in(attributes));
  const View& view = nb::cast<const Array&>(coordinates).view;
  const io::Memory memory{static_cast<std::byte*>(view.data), Rectangle::of({0, element_count(view.shape, name)})};
  const auto values = io::interpreted(std::make_unique<io::MemorySource>(name, view.dtype, view.shape, memory),
                                      io::lookup_in(attributes), {});
  return io::axis_of(name, io::lookup_in(attributes), values.get());
}

}  // namespace

std::shared_ptr<const io::Labels> labels_of(nb::handle labels, Call& call) {
  if (labels.is_none()) return nullptr;
  io::Labels made{.attributes = attributes_of(labels),
                  .has_default_fill = nb::cast<bool>(labels.attr("has_default_fill"))};
  for (const nb::handle extent : labels.attr("chunk")) made.chunk.push_back(nb::cast<Index>(extent));
  made.axes = [labels, &call](bool with_coordinates) {
    std::vector<io::Axis> axes;
    call.in_python([&] {
      for (const nb::handle axis : labels.attr("axes")(with_coordinates)) axes.push_back(axis_of(axis));
    });
    return axes;
  };
  for (const nb::handle place : labels.attr("places")) {
    const nb::object bytes = place.attr("bytes");
    io::add_stored(made.objects, from_python(place.attr("path")),
                   bytes.is_none() ? io::StoredObject::whole
                                   : Range{nb::cast<Index>(bytes.attr("start")), nb::cast<Index>(bytes.attr("stop"))});
  }
  return std::make_shared<const io::Labels>(std::move(made));
}

}  // namespace rankfold::python
