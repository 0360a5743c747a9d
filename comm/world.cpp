#include "comm/reduction.hpp"
