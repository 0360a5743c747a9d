#!/usr/bin/env python3
"""Aligns one LiDAR scan to another, and says how much nearer that brings it.

python3 examples/lidar.py source.ply target.ply --plot distances.svg
"""

import argparse

import rankfold as rf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("--plot", help="an SVG file for the distances that remain")
    arguments = parser.parse_args()

    tree = rf.Tree(arguments.target)
    print(f"Against {len(tree)} points: mean {rf.nearest(arguments.source, tree).summary['mean']:.7f}")
    matrix, points = rf.align(arguments.source, tree, max_distance=1)
    print("Moved by {:.4f} {:.4f} {:.4f}".format(*matrix[:3, 3]))
    summary = rf.nearest(points, tree, within=0.1, plot=arguments.plot).summary
    print(f"Now {summary['precision']:.0%} are within 0.1: mean {summary['mean']:.7f}")


if __name__ == "__main__":
    main()
