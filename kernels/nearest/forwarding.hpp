#pragma once

// The steps by which a query, once it has met its own rank's points, meets those of the ranks that it still reaches.
//
// Method: forwarded queries, as in ArborX's distributed tree. Ours: only better matches come back, and a crowd of equal
// queries sends one of its number.

#include "kernels/nearest/match.hpp"
#include "kernels/tree/routing.hpp"

namespace rankfold::nearest {

/// What a query has yet to do: one of these, or else it asks this rank first, and then all others that it reaches.
enum Errand : int { no_errand = -1, ask_all = -2, follow_near = -3, follow_far = -4 };

/// Queries are counted in their spatial order.
template <class T>
struct Forwarding {
  /// With more ranks in reach, the likeliest one's answer usually rules out most of the others.
  static constexpr int most_at_once = 7;
  /// A follower's leader is the first query of its stretch of one of these lengths.
  static constexpr Index near_stretch = 32, far_stretch = 1024;

  Queries<T> queries;
  Matching<T> matching;
  tree::TopTree<T> ranks;
  int own;
  int* errands;

  template <class Take>
  RANKFOLD_HD void for_each_prospect(Index place, const Take& take) const {
    const Point<T> query = queries.points[place];
    const Match<T> bar = matching.bar_for(query);
    ranks.for_each_leaf(
        [&](const tree::TopNode<T>& node) {
          return Prospect<T>{node.box, node.least_index}.might_beat(query.at, bar, matching.period);
        },
        [&](const tree::TopNode<T>& leaf) {
          if (leaf.rank != own) take(leaf);
        });
  }

  /// Whether the row that it passes over cannot be among its matches anyway.
  RANKFOLD_HD bool is_anonymous(const Point<T>& query) const {
    const Match<T> bar = matching.bar_for(query);
    return !matching.excludes_self || (bar.squared == 0 && bar.index < matching.excluded_for(query));
  }

  RANKFOLD_HD bool can_follow(Index place, Index stretch) const {
    const Point<T> query = queries.points[place], leader = queries.points[place - place % stretch];
    bool is_same = place % stretch != 0;
    for (int axis = 0; axis < 3; ++axis) {
      is_same &=
          bits_as<std::int64_t, double>(query.at.along(axis)) == bits_as<std::int64_t, double>(leader.at.along(axis));
    }
    return is_same && is_anonymous(query) && is_anonymous(leader);
  }
};

template <class T>
struct ChooseErrands : Forwarding<T> {
  RANKFOLD_HD void operator()(Index place) const {
    int count = 0, likeliest = 0;
    Match<T> best{infinity<T>, {}, INT64_MAX};
    this->for_each_prospect(place, [&](const tree::TopNode<T>& leaf) {
      const Match<T> hope{
          this->matching.period.least_squared(leaf.box, this->queries.points[place].at), {}, leaf.least_index};
      ++count;
      if (!hope.beats(best)) return;
      best = hope;
      likeliest = leaf.rank;
    });
    this->errands[place] = count == 0                                    ? no_errand
                           : this->can_follow(place, this->far_stretch)  ? follow_far
                           : this->can_follow(place, this->near_stretch) ? follow_near
                           : count <= this->most_at_once                 ? ask_all
                                                                         : likeliest;
  }
};

template <class T>
struct ToProspects : Forwarding<T> {
  bool is_first_round;

  RANKFOLD_HD Index count() const { return this->queries.count; }
  template <class Take>
  RANKFOLD_HD void for_each_rank(Index place, const Take& take) const {
    const int errand = this->errands[place];
    if (is_first_round && errand >= 0) return take(errand);
    if (is_first_round ? errand != ask_all : errand < 0) return;
    this->for_each_prospect(place, [&](const tree::TopNode<T>& leaf) {
      if (leaf.rank != errand) take(leaf.rank);
    });
  }
};

/// What a forwarded query brings besides its place.
template <class T>
struct Question {
  /// The match to beat.
  T squared;
  /// Its row on the rank that asks.
  Place row;
  Index index;
};

template <class T>
struct PackQuestions : Forwarding<T> {
  const Place* items;
  Vector<T>* points;
  Question<T>* questions;
  /// Null unless queries pass over their own rows.
  Index* indices;

  RANKFOLD_HD void operator()(Index sent) const {
    const Point<T> query = this->queries.points[items[sent]];
    const Match<T> bar = this->matching.bar_for(query);
    points[sent] = query.at;
    questions[sent] = {bar.squared, query.row, bar.index};
    if (indices) indices[sent] = this->matching.queries.of(query.row);
  }
};

template <class T>
struct Reply {
  Match<T> match;
  Index row;
};

/// The lists of the queries that have come to a rank. Its items are their entries.
template <class T>
struct Answering {
  const Question<T>* questions;
  Match<T>* matches;
  int top;

  RANKFOLD_HD Match<T> bar_of(Index entry) const {
    return {questions[entry / top].squared, {}, questions[entry / top].index};
  }
};

/// Fills each list with its bar, so that a search adds only better matches.
template <class T>
struct SetBars : Answering<T> {
  RANKFOLD_HD void operator()(Index entry) const { this->matches[entry] = this->bar_of(entry); }
};

template <class T>
struct ToAskers : Answering<T> {
  /// Where each rank's questions end.
  const Index* ends;
  int ranks;
  Index entries;

  RANKFOLD_HD Index count() const { return entries; }
  template <class Take>
  RANKFOLD_HD void for_each_rank(Index entry, const Take& take) const {
    if (!this->matches[entry].found() || !this->matches[entry].beats(this->bar_of(entry))) return;
    take(tree::rank_of(entry / this->top, ends, ranks));
  }
};

template <class T>
struct PackReplies : Answering<T> {
  const Place* items;
  Reply<T>* replies;

  RANKFOLD_HD void operator()(Index sent) const {
    replies[sent] = {this->matches[items[sent]], this->questions[items[sent] / this->top].row};
  }
};

/// For one rank's replies, in which those to a query follow each other.
template <class T>
struct MergeReplies {
  const Reply<T>* replies;
  Index count;
  Match<T>* matches;
  int top;

  RANKFOLD_HD void operator()(Index first) const {
    const Index row = replies[first].row;
    if (first > 0 && replies[first - 1].row == row) return;
    merge_lists(matches + row * top, top, [&](int i) {
      return first + i < count && replies[first + i].row == row ? replies[first + i].match : Match<T>::none();
    });
  }
};

template <class T>
struct FollowLeaders : Forwarding<T> {
  RANKFOLD_HD void operator()(Index place) const {
    const int errand = this->errands[place];
    if (errand != follow_near && errand != follow_far) return;
    const Index leader = place - place % (errand == follow_near ? this->near_stretch : this->far_stretch);
    const Match<T>* from = this->matching.list_of(this->queries.points[leader]);
    Match<T>* to = this->matching.list_of(this->queries.points[place]);
    for (int i = 0; i < this->matching.top; ++i) to[i] = from[i];
  }
};

}  // namespace rankfold::nearest
