#pragma once

// The inputs of `score`: their shapes checked against each other, and their way into a pass.

#include <memory>
#include <string>

#include "core/error.hpp"
#include "kernels/score/score.hpp"
#include "pipeline/job.hpp"

namespace rankfold::algorithms {

/// The gallery or the probes, with their weights if supplied.
class ScoreInput {
 public:
  ScoreInput(Job& job, const Input& values, const char* role, const Input& weights, const char* weights_role,
             const ScoreInput* gallery = nullptr)
      : values_(job.operand(
            values, role,
            {.vectors = true, .like = gallery ? std::make_shared<io::Meaning>(gallery->values().meaning()) : nullptr})),
        weights_(job.input(weights, weights_role)) {
    const std::string& name = values_->name();
    const Shape& shape = values_->shape();
    if (shape.size() != 2 && shape.size() != 3) {
      throw InputError("{}: the shape is {}, but score needs (items, dims) or (items, members, dims)", name,
                       to_string(shape));
    }
    if (members() == 0 || dims() == 0)
      throw InputError("{}: the shape {} leaves the items empty", name, to_string(shape));
    if (dims() > score::most_dims) {
      throw InputError("{}: a member has {} dimensions, and the limit is {}; cut it into several members", name, dims(),
                       score::most_dims);
    }
  }

  const io::Source& values() const { return *values_; }
  Index count() const { return values_->shape().front(); }
  Index members() const { return values_->shape().size() == 3 ? values_->shape()[1] : 1; }
  Index dims() const { return values_->shape().back(); }

  void check_weights(const score::Layout& layout) const {
    if (!weights_) return;
    if (!is_float(weights_->dtype())) {
      throw InputError("{}: weights must be floats, not {}", weights_->name(), name_of(weights_->dtype()));
    }
    const Shape by_segment{count(), members(), layout.stored_segments};
    const Shape by_member{count(), members()};
    const Shape& shape = weights_->shape();
    // Items with no axis of members need none in their weights.
    const bool flat = members() == 1 && (shape == Shape{count(), layout.stored_segments} || shape == Shape{count()});
    if (shape == by_segment || shape == by_member || flat) return;
    throw InputError("{}: the shape is {}, but with this {} the weights of {} must be {} or {}", weights_->name(),
                     to_string(shape), mention("step"), values_->name(), to_string(by_segment), to_string(by_member));
  }

  /// For a pass whose row 0 is `first_row`.
  std::vector<PassInput> pass_inputs() const {
    std::vector<PassInput> inputs{{values_.get(), by_rows(members() * dims())}};
    if (weights_) inputs.push_back({weights_.get(), by_rows(weights_->size() / count())});
    return inputs;
  }

  /// What a tile of that pass holds.
  score::Items items(const Tile& tile) const {
    score::Items held{tile.rows, tile.input(0), values_->dtype(), values_->name()};
    if (weights_)
      held.weights = {tile.input(1), weights_->dtype(), weights_->size() == count() * members(), weights_->name()};
    return held;
  }

 private:
  std::shared_ptr<const io::Source> values_;
  std::shared_ptr<const io::Source> weights_;
};

}  // namespace rankfold::algorithms
