#pragma once

// What this folder takes from the tree's.

#include "kernels/tree/build.hpp"

namespace rankfold::nearest {

using tree::Box;
using tree::Footprint;
using tree::greater_of;
using tree::greatest_square_within;
using tree::infinity;
using tree::largest_finite;
using tree::lesser_of;
using tree::most_rows;
using tree::nowhere;
using tree::Place;
using tree::Point;
using tree::Queries;
using tree::Rows;
using tree::Tree;
using tree::Vector;

}  // namespace rankfold::nearest
