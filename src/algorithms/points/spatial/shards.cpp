#include "algorithms/points/spatial/shards.hpp"

#include "algorithms/points/clouds.hpp"

namespace rankfold::algorithms {
namespace {

// A shard is seldom larger than this many times its share.
constexpr double unlucky_share = 1.1;
constexpr Index sampled_rows_at_once = 1 << 22;

template <class Value>
const Value* keep(const Device& device, Buffer<Value> values, Lifetime lifetime,
                  std::vector<std::shared_ptr<const void>>& memory) {
  if (lifetime == Lifetime::job) {
    const auto kept = std::make_shared<Buffer<Value>>(std::move(values));
    memory.push_back(kept);
    return kept->data();
  }
  const std::shared_ptr<std::byte> copy = device.allocate_lasting(values.bytes());
  device.copy(copy.get(), values.data(), values.bytes());
  memory.push_back(copy);
  return reinterpret_cast<const Value*>(copy.get());
}

/// `values` are the rows', unless those are used where they lie.
template <class T, class Value>
Shard<T> build_shard(Job& job, const Cloud<T>& cloud, tree::Rows<T> rows, Buffer<Value> values, Lifetime lifetime) {
  const Device& device = job.device();
  const tree::Footprint footprint = footprint_of(device, cloud, rows.count);
  Shard<T> shard;
  if (rows.columns == nearest::signed_triangle_columns)
    rows.values = keep(device, std::move(values), lifetime, shard.memory);
  const std::shared_ptr<std::byte> lasting =
      lifetime == Lifetime::lasting ? device.allocate_lasting(std::max<Index>(footprint.kept, 1)) : nullptr;
  Buffer<std::byte> kept(device, lasting ? 0 : footprint.kept), work(device, footprint.work);
  shard.target = dispatch(device, [&](const auto& on) {
    return nearest::build_target(on, rows, Scratch(lasting ? lasting.get() : kept.data(), footprint.kept),
                                 Scratch(work));
  });
  job.count_work(rows.count);
  shard.memory.push_back(lasting);
  if (!lasting) keep(device, std::move(kept), lifetime, shard.memory);
  if (lasting) device.synchronize();  // other streams will read it
  return shard;
}

template <class T>
Index building_bytes(const Device& device, const Cloud<T>& cloud, Index rows) {
  const tree::Footprint tree = footprint_of(device, cloud, rows);
  return tree.kept + tree.work;
}

template <class T>
bool is_within_a_tree(const Cloud<T>& cloud, Index rows) {
  return rows <= tree::most_rows / cloud.layout.corners;
}

template <class T>
class ShardBuilder {
 public:
  ShardBuilder(Job& job, const std::vector<const Cloud<T>*>& clouds, Lifetime lifetime)
      : job_(job), clouds_(clouds), lifetime_(lifetime) {}

  std::optional<Shards<T>> run(const Cloud<T>* queries, const Reach& reach) {
    Index all_rows = queries ? queries->count() : 0, own_bytes = 0;
    for (const Cloud<T>* cloud : clouds_) {
      all_rows += cloud->count();
      own_bytes += cloud->stored_bytes(cloud->own_rows(job_).size());
    }
    if (!agree(trees_fit(job_, clouds_, unlucky_share / job_.ranks()), own_bytes)) return std::nullopt;

    Sampler<T> sampler(job_, all_rows);
    for (const Cloud<T>* cloud : clouds_) {
      const Range own = cloud->own_rows(job_);
      own_.push_back(job_.load(cloud->source, cloud->slicing().part(own)));
      sampler.add(cloud->rows(own_.back().data, own.size()), own.begin, true);
    }
    if (queries) sample_queries(sampler, *queries, reach.radius.has_value());

    Shards<T> shards{decompose(sampler, reach)};
    const Owners<T> owners(job_, *shards.decomposition);
    for (std::size_t i = 0; i < clouds_.size(); ++i) {
      const bool stays = !reach.radius && shards.decomposition->cuts.empty();
      std::optional<Shard<T>> shard =
          stays ? build_in_place(*clouds_[i], own_[i]) : build_moved(*clouds_[i], own_[i], owners);
      if (!shard) return std::nullopt;
      shards.of_clouds.push_back(std::move(*shard));
    }
    return shards;
  }

 private:
  /// Collective. Whether it is so on all ranks, and so many more bytes fit.
  bool agree(bool is_possible, Index bytes) const {
    if (lifetime_ == Lifetime::job) return !job_.anywhere(!is_possible || bytes > memory_for_trees(job_));
    job_.require_memory(bytes, "the tree");
    return true;
  }

  bool agree_to_build(const Cloud<T>& cloud, Index rows, Index more_bytes) const {
    if (lifetime_ == Lifetime::lasting && !is_within_a_tree(cloud, rows))
      throw InputError("{}: a rank would have {} rows, too many for its tree; use more ranks", cloud.source.name(),
                       rows);
    return agree(is_within_a_tree(cloud, rows),
                 is_within_a_tree(cloud, rows) ? building_bytes(job_.device(), cloud, rows) + more_bytes : 0);
  }

  void sample_queries(Sampler<T>& sampler, const Cloud<T>& queries, bool shapes) const {
    const Range own = queries.own_rows(job_);
    const Index step = std::clamp<Index>(job_.free_memory() / 2 / queries.sorted_row_bytes(), sampler.stride,
                                         std::max(sampled_rows_at_once, sampler.stride));
    for (Index first = own.begin; first < own.end; first += step) {
      const Range rows{first, std::min(first + step, own.end)};
      const Resident values = job_.load(queries.source, queries.slicing().part(rows));
      sampler.add(queries.rows(values.data, rows.size()), first, shapes);
    }
  }

  std::optional<Shard<T>> build_in_place(const Cloud<T>& cloud, Resident& values) const {
    const Range own = cloud.own_rows(job_);
    if (!agree_to_build(cloud, own.size(), 0)) return std::nullopt;
    const tree::Rows<T> rows = cloud.rows(values.data, own.size());
    const tree::Box<T> box = box_around(job_.device(), rows);
    Shard<T> shard = build_shard(job_, cloud, rows, std::move(values.copy), lifetime_);
    shard.numbering = {own.begin};
    return with_top_tree(std::move(shard), cloud, box);
  }

  std::optional<Shard<T>> build_moved(const Cloud<T>& cloud, Resident& values, const Owners<T>& owners) const {
    const Range own = cloud.own_rows(job_);
    if (!agree(own.size() <= tree::most_rows, own.size() * tree::routing_bytes)) return std::nullopt;
    const tree::Rows<T> rows = cloud.rows(values.data, own.size());
    std::optional<Distributor> distributor(Distributor::of(job_, owners.to_holders(rows, own.begin)));
    const Index received = distributor->received();
    if (!agree(true, (distributor->sent() + received) * cloud.sorted_row_bytes()) ||
        !agree_to_build(cloud, received, received * cloud.sorted_row_bytes() - values.copy.bytes())) {
      return std::nullopt;
    }
    Arrivals<T> arrived(job_, *distributor, cloud, rows, own.begin);
    distributor.reset();
    values = {};
    const tree::Box<T> box = box_around(job_.device(), arrived.rows);
    const Index least_index = received > 0 ? job_.device().fetch(arrived.indices.data(), 1).front() : 0;
    Shard<T> shard = build_shard(job_, cloud, arrived.rows, std::move(arrived.values), lifetime_);
    shard.numbering = {least_index, keep(job_.device(), std::move(arrived.indices), lifetime_, shard.memory)};
    return with_top_tree(std::move(shard), cloud, box);
  }

  Shard<T> with_top_tree(Shard<T> shard, const Cloud<T>& cloud, const tree::Box<T>& box) const {
    job_.device().synchronize();
    // A match has twice a triangle's index.
    const tree::TopNode<T> own{box, shard.numbering.first * (cloud.layout.corners > 1 ? 2 : 1), job_.rank()};
    for (const auto& one : job_.world().gather_values(std::vector{own})) shard.top_tree.push_back(one.front());
    shard.top_tree = tree::build_top_tree(std::move(shard.top_tree));
    return shard;
  }

  Job& job_;
  const std::vector<const Cloud<T>*>& clouds_;
  Lifetime lifetime_;
  std::vector<Resident> own_;
};

}  // namespace

template <class T>
bool trees_fit(const Job& job, const std::vector<const Cloud<T>*>& clouds, double part) {
  Index kept = 0, most_passing = 0;
  for (const Cloud<T>* cloud : clouds) {
    const auto rows = static_cast<Index>(part * static_cast<double>(cloud->count()));
    if (!is_within_a_tree(*cloud, rows)) return false;
    const tree::Footprint tree = footprint_of(job.device(), *cloud, rows);
    kept += tree.kept;
    most_passing = std::max(most_passing, tree.work + cloud->stored_bytes(rows));
  }
  return kept + most_passing <= memory_for_trees(job);
}

template <class T>
Shards<T> replicate(Job& job, const std::vector<const Cloud<T>*>& clouds, Lifetime lifetime) {
  const bool lasts = lifetime == Lifetime::lasting;
  Shards<T> shards;
  for (const Cloud<T>* cloud : clouds) {
    const io::Source& source = cloud->source;
    require_within_a_tree(source, cloud->layout.corners,
                          lasts ? "measure to it without one" : "use " + mention("split", "space"));
    job.require_memory(
        building_bytes(job.device(), *cloud, cloud->count()) + cloud->stored_bytes(cloud->count()),
        lasts ? "the tree"
              : fmt::format("a tree of all {} ({} needs less)", source.name(), mention("split", "reference")));
    const Rectangle all = cloud->slicing().part({0, cloud->count()});
    Resident values = lasts ? job.load(source, all) : job.gather(source, all);
    shards.of_clouds.push_back(
        build_shard(job, *cloud, cloud->rows(values.data, cloud->count()), std::move(values.copy), lifetime));
  }
  return shards;
}

template <class T>
std::optional<Shards<T>> distribute(Job& job, const std::vector<const Cloud<T>*>& clouds, const Cloud<T>* queries,
                                    const Reach& reach, Lifetime lifetime) {
  if (job.ranks() > 1) return ShardBuilder<T>(job, clouds, lifetime).run(queries, reach);
  if (lifetime == Lifetime::job && !trees_fit(job, clouds)) return std::nullopt;
  return replicate(job, clouds, lifetime);
}

template <class T>
Owners<T>::Owners(const Job& job, const Decomposition<T>& decomposition)
    : cuts_(job.device(), decomposition.cuts),
      domains_(job.device(), decomposition.domains),
      covers_(job.device(), decomposition.covers),
      homes_{{cuts_.data(), nullptr, job.ranks()},
             {domains_.data(), static_cast<int>(domains_.size())},
             job.rank(),
             decomposition.own_domain,
             decomposition.squared_margin} {}

template <class T>
Arrivals<T>::Arrivals(Job& job, const Distributor& distributor, const Cloud<T>& cloud, const tree::Rows<T>& sent,
                      Index first_index)
    : values(job.device(), distributor.received() * cloud.width()),
      indices(job.device(), distributor.received()),
      rows(cloud.sorted_rows(values.data(), distributor.received())) {
  Buffer<T> packed(job.device(), distributor.sent() * cloud.width());
  Buffer<Index> packed_indices(job.device(), distributor.sent());
  take_steps(job, distributor.sent(),
             tree::PackRows<T>{{sent, first_index, packed.data(), packed_indices.data()}, distributor.items().data()});
  distributor.send({{packed.data(), values.data(), cloud.width() * Index{sizeof(T)}},
                    {packed_indices.data(), indices.data(), sizeof(Index)}});
}

template bool trees_fit(const Job&, const std::vector<const Cloud<float>*>&, double);
template Shards<float> replicate(Job&, const std::vector<const Cloud<float>*>&, Lifetime);
template std::optional<Shards<float>> distribute(Job&, const std::vector<const Cloud<float>*>&, const Cloud<float>*,
                                                 const Reach&, Lifetime);
template class Owners<float>;
template struct Arrivals<float>;
template bool trees_fit(const Job&, const std::vector<const Cloud<double>*>&, double);
template Shards<double> replicate(Job&, const std::vector<const Cloud<double>*>&, Lifetime);
template std::optional<Shards<double>> distribute(Job&, const std::vector<const Cloud<double>*>&, const Cloud<double>*,
                                                  const Reach&, Lifetime);
template class Owners<double>;
template struct Arrivals<double>;

}  // namespace rankfold::algorithms
