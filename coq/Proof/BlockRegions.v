(** A global buffer may be cut into equal regions, one for each block. One goal for each access then
    does the work of one for each pair. Mirrored by [cuq_lsp/prove/phases/block_regions.py]. *)

From Coq Require Import ZArith List.
From Cuq Require Export Proof.Generator Proof.Pairs.
Import ListNotations.
Local Open Scope Z_scope.

(** Buffers, each with the number of bytes that a block has of it. *)
Definition block_regions := list (Z * Z).

Definition region_size (T : block_regions) (id : Z) : option Z :=
  option_map snd (find (fun entry => fst entry =? id) T).

Definition confined (T : block_regions) (s : stmt) : option (Z * access) :=
  match access_of s with
  | Some (_, _, a) =>
      match target a with Global id => option_map (fun bytes => (bytes, a)) (region_size T id) | _ => None end
  | None => None
  end.

Definition block_term : expr :=
  Binary OAdd (Special BlockIdx AxisX) (Binary OMul (Special GridDim AxisX)
    (Binary OAdd (Special BlockIdx AxisY) (Binary OMul (Special GridDim AxisY) (Special BlockIdx AxisZ)))).

Definition strays (bytes : Z) (a : access) (offset : expr) : expr :=
  let within := Binary OSub offset (Binary OMul block_term (Const bytes)) in
  Binary OEither (Binary OLt within (Const 0)) (Binary OLt (Const (bytes - width a)) within).

Definition region_goals (k : kernel) (T : block_regions) (ds : list description) : list goal :=
  flat_map (fun d => match confined T (statement d) with
                     | Some (bytes, a) =>
                         let straying := option_map (strays bytes a) (term_of (earlier d) (address a)) in
                         [facts (learn straying (later d)) ++ one_thread k]
                     | None => []
                     end) ds.

Lemma block_term_eval k L t v : admits k L -> eval (context_of L t) v block_term = block t.
Proof. intros Admits. apply coordinates_give. intros a. apply Admits. Qed.
