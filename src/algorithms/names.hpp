#pragma once

// The one table of words for each enumeration that users choose from.

#include <algorithm>
#include <string>
#include <vector>

#include "core/checks.hpp"
#include "rankfold/jobs.hpp"
#include "rankfold/resources.hpp"

namespace rankfold {

template <class Choice>
using Names = std::vector<std::pair<std::string, Choice>>;

inline Names<Backend> names_of(Backend) {
  using enum Backend;
  return {{"auto", automatic}, {"cuda", cuda}, {"cpu", cpu}};
}
inline Names<Transport> names_of(Transport) {
  using enum Transport;
  return {{"auto", automatic}, {"nccl", nccl}, {"mpi", mpi}};
}
inline Names<Comments> names_of(Comments) {
  using enum Comments;
  return {{"skip", skip}, {"data", data}};
}
inline Names<Metric> names_of(Metric) {
  using enum Metric;
  return {{"cosine", cosine}, {"ip", ip}, {"l2", l2}, {"l2sq", l2sq}};
}
inline Names<ScoreOptions::Bound> names_of(ScoreOptions::Bound) {
  using enum ScoreOptions::Bound;
  return {{"auto", automatic}, {"on", on}, {"off", off}};
}
inline Names<Split> names_of(Split) {
  using enum Split;
  return {{"auto", automatic}, {"queries", queries}, {"reference", reference}, {"space", space}};
}
inline Names<Sign> names_of(Sign) {
  using enum Sign;
  return {{"inside", inside}, {"side", side}, {"mixed", mixed}};
}
inline Names<RowNumbers> names_of(RowNumbers) {
  using enum RowNumbers;
  return {{"local", local}, {"global", global}};
}
inline Names<Pattern> names_of(Pattern) {
  using enum Pattern;
  return {{"uniform", uniform}, {"normal", normal}, {"ramp", ramp},  {"clusters", clusters},
          {"signals", signals}, {"sphere", sphere}, {"sheet", sheet}};
}
inline Names<DenoiseOptions::Rule> names_of(DenoiseOptions::Rule) {
  using enum DenoiseOptions::Rule;
  return {{"bayes", bayes}, {"universal", universal}, {"minimax", minimax}, {"sure", sure}};
}
inline Names<DenoiseOptions::Shrink> names_of(DenoiseOptions::Shrink) {
  using enum DenoiseOptions::Shrink;
  return {{"soft", soft}, {"hard", hard}};
}
inline Names<DenoiseOptions::Noise> names_of(DenoiseOptions::Noise) {
  using enum DenoiseOptions::Noise;
  return {{"finest", finest}, {"level", level}};
}
inline Names<DenoiseOptions::Boundary> names_of(DenoiseOptions::Boundary) {
  using enum DenoiseOptions::Boundary;
  return {{"circular", circular}, {"periodization", periodization}, {"symmetric", symmetric}, {"reflect", reflect}};
}
inline Names<DenoiseOptions::Gaps> names_of(DenoiseOptions::Gaps) {
  using enum DenoiseOptions::Gaps;
  return {{"bridge", bridge}, {"invalid", invalid}};
}

template <class Choice>
concept Named = requires(Choice choice) {
  names_of(choice);
};

template <Named Choice>
std::vector<std::string> words_of() {
  std::vector<std::string> words;
  for (const auto& [word, choice] : names_of(Choice{})) words.push_back(word);
  return words;
}

template <Named Choice>
std::string name_of(Choice choice) {
  const Names<Choice> names = names_of(choice);
  return std::ranges::find(names, choice, &Names<Choice>::value_type::second)->first;
}

/// Any other word is an InputError for `option`.
template <Named Choice>
Choice parse_choice(std::string_view option, std::string_view word) {
  return names_of(Choice{})[choose(option, word, words_of<Choice>())].second;
}

}  // namespace rankfold
