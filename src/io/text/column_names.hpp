#pragma once

// What the names in a table's header mean.

#include "io/lines/cells.hpp"

namespace rankfold::io {

struct NamedAxes {
  /// Of x, y and z; none unless both x and y are named.
  std::vector<Index> columns;
  /// Whether their names can mean nothing else, so that the user need not be told.
  bool are_plain = false;
};

/// An unnamed z is the column after x and y, if there is one. Two equally good names for an axis are a CellError.
NamedAxes named_axes(const Cells& names);

/// The same by names such as E, N and H. They could mean other things, so if they leave any doubt there are none.
std::vector<Index> axes_by_other_names(const Cells& names);

/// Such as "id", "user_id" and "index".
bool names_an_identifier(std::string_view name);
/// Such as "label" and "key", which a value could be called too.
bool may_name_an_identifier(std::string_view name);
/// Latitude or longitude.
bool names_an_angle(std::string_view name);

/// Says what is wrong with a header of `names` cells above rows of `cells`.
CellError unfit_header(Index names, Index cells);

}  // namespace rankfold::io
