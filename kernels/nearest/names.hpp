#pragma once

// What this folder takes from the tree's.

#include "kernels/tree/build.hpp"

namespace rankfold::nearest {

using tree::Box, tree::Footprint, tree::greater_of, tree::greatest_square_within, tree::infinity, tree::largest_finite,
    tree::lesser_of, tree::most_rows, tree::nowhere, tree::Place, tree::Point, tree::Queries, tree::Rows, tree::Tree,
    tree::Vector;

}  // namespace rankfold::nearest
