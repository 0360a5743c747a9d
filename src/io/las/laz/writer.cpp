#include "io/las/laz/writer.hpp"

#include "io/las/header.hpp"
#include "io/las/las.hpp"
#include "io/las/laz/chunk_table.hpp"
#include "io/las/laz/protocol.hpp"

namespace rankfold::io {

std::string laz_description(int point_format, Index record_size, const std::string& path) {
  const File sample = compressed_las_file({}, point_format, record_size, path);
  const Range contents = LasHeader::of(sample).records.at(0).contents;
  return sample.read_up_to(contents.begin, contents.size());
}

void append_laz_points(Appender& file, Index count, int point_format, Index record_size, const std::string& path,
                       const std::function<std::string(Range rows)>& records) {
  // The data starts with the offset of the table of chunks, which follows them.
  const Index start = file.size();
  file.append(bytes_of_value(Index{0}));
  const std::vector<Index> sizes = file.append_each(count, laz::chunk_points, [&](Range rows) {
    const File one = compressed_las_file(records(rows), point_format, record_size, path);
    const Index data = LasHeader::of(one).points.offset, first = data + Index{sizeof(Index)};
    return one.read_up_to(first, load<Index>(one.read_up_to(data, sizeof(Index)).data()) - first);
  });
  file.amend(start, bytes_of_value(file.size()));
  file.append(laz::chunk_table(sizes));
}

}  // namespace rankfold::io
