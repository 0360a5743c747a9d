#pragma once

namespace rankfold {

/// The most that one instruction of a GPU moves, from an address that is a multiple of it.
inline constexpr int packet_bytes = 16;

template <class T>
struct alignas(packet_bytes) Packet {
  static constexpr int size = packet_bytes / sizeof(T);
  T values[size];
};

}  // namespace rankfold
