(** What a read sees during a replay: for each byte, the last write up to a time, its horizon. *)

From Coq Require Import ZArith Bool Lia List.
From Cuq Require Export Witness.Log Witness.Bytes.
Import ListNotations.
Local Open Scope Z_scope.

(** * The writes to each byte, newest first *)

Definition stores := table (list entry).

Definition cell (p : place) (offset : Z) : key :=
  match p with InGlobal id => [id; offset] | InShared id b => [id; b; offset] | InLocal id b r => [id; b; r; offset] end.

Definition offsets (f : footprint) : list Z := range (offset_of f) (width_of f).

Definition store (s : stores) (x : entry) : stores :=
  match touched x, is_write x with
  | Some f, true =>
      fold_right (fun offset updated => let k := cell (place_of f) offset in bind updated k (x :: lookup s k))
        s (offsets f)
  | _, _ => s
  end.

Definition indexes (s : stores) (log : list entry) : Prop :=
  forall p offset, lookup s (cell p offset) = filter (writes_at p offset) log.

Lemma store_indexes s log x : indexes s log -> indexes (store s x) (x :: log).
Proof.
  intros indexed p offset. cbn [filter]. rewrite <- !(indexed p offset). unfold store, writes_at, covering.
  destruct (touched x) as [f |], (is_write x); try reflexivity. cbn [andb].
  assert (spans f p offset = true <-> place_of f = p /\ In offset (offsets f)) as within
    by (unfold offsets; now rewrite spans_iff, in_range).
  revert within. generalize (spans f p offset).
  induction (offsets f) as [| o rest IH]; cbn [fold_right In]; intros b within.
  - destruct b; [now destruct (proj1 within) | easy].
  - rewrite lookup_bind. destruct (same_key_spec (cell (place_of f) o) (cell p offset)) as [same | other].
    + rewrite same, (proj2 within); [easy |]. destruct (place_of f), p; inversion same; auto.
    + apply IH. rewrite within. intuition congruence.
Qed.

(** * Looking back *)

(** The writes after the horizon, and the last one before it. *)
Fixpoint look_back (horizon : Z) (writes : list entry) : list entry * option entry :=
  match writes with
  | [] => ([], None)
  | w :: older =>
      if Zpos (time w) <=? horizon then ([], Some w)
      else let (unseen, seen) := look_back horizon older in (w :: unseen, seen)
  end.

Lemma look_back_sound L horizon test log : valid L log ->
  let found := look_back horizon (filter test log) in
  (forall w, snd found = Some w -> In w log /\ test w = true) /\
  (forall w, In w log -> test w = true -> overwrites w (snd found) -> In w (fst found)).
Proof.
  induction 1 as [| x past _ [seen unseen] next]; [easy |]. cbn [filter].
  destruct (test x) eqn:tested; [cbn [look_back]; destruct (_ <=? horizon) |].
  - split; [intros w [= <-]; cbn; auto |]. cbn. intros w [-> | older%(comes_later _ _ _ next)]; lia.
  - destruct (look_back _ _). cbn in *. split; [intros w ?%seen; tauto | intros w [-> | ?]; auto].
  - cbn. split; [intros w ?%seen; tauto | intros w [-> | ?]; [congruence | auto]].
Qed.

(** Drops repeats that are next to each other, as the sources of neighbouring bytes usually are. *)
Fixpoint drop_repeats (entries : list entry) : list entry :=
  match entries with
  | x :: (y :: _) as rest => if (time x =? time y)%positive then drop_repeats rest else x :: drop_repeats rest
  | _ => entries
  end.

Lemma drop_repeats_keeps L log entries : valid L log -> incl entries log -> incl entries (drop_repeats entries).
Proof.
  intros ok. induction entries as [| x [| y more] IH]; try easy. intros [in_x rest]%incl_cons_inv.
  specialize (IH rest). change (drop_repeats (x :: y :: more)) with
    (if (time x =? time y)%positive then drop_repeats (y :: more) else x :: drop_repeats (y :: more)).
  destruct (Pos.eqb_spec (time x) (time y)) as [same |]; [| auto with datatypes].
  apply (time_identifies L log) in same as ->; auto with datatypes.
Qed.

Record view := View { seen_at : Z -> option entry; all_seen : list entry; unseen : list entry; value_seen : Z }.

Definition no_view : view := View (fun _ => None) [] [] 0.

Definition byte_from (L : launch) (p : place) (offset : Z) (seen : option entry) : Z :=
  match seen with
  | Some w => match what w with Memory _ _ f _ v => byte_of v (offset - offset_of f) | _ => 0 end
  | None => memory L p offset
  end.

Definition view_of (L : launch) (s : stores) (horizon : Z) (f : footprint) : view :=
  let found := map (fun offset => (offset, look_back horizon (lookup s (cell (place_of f) offset)))) (offsets f) in
  View (fun offset => match find (fun one => fst one =? offset) found with
                      | Some one => snd (snd one)
                      | None => None
                      end)
    (drop_repeats (flat_map (fun one => match snd (snd one) with Some w => [w] | None => [] end) found))
    (flat_map (fun one => fst (snd one)) found)
    (assemble (map (fun one => byte_from L (place_of f) (fst one) (snd (snd one))) found)).

Lemma find_tabulated {A} (g : Z -> A) offset l : In offset l ->
  find (fun one => fst one =? offset) (map (fun o => (o, g o)) l) = Some (offset, g offset).
Proof.
  induction l as [| o rest IH]; [easy |]. cbn. destruct (Z.eqb_spec o offset) as [-> |]; [easy | intros []; tauto].
Qed.

Lemma byte_from_written L p offset w :
  writes_at p offset w = true -> byte_from L p offset (Some w) = written_byte w offset.
Proof.
  unfold writes_at, covering, touched, byte_from, written_byte. destruct (what w); try easy.
  intros [_ ?%spans_iff]%andb_true_iff. apply byte_of_spec. lia.
Qed.

Theorem view_reads_properly L s log horizon f (x : entry) k q written :
  (forall p offset, 0 <= memory L p offset < 256) -> valid L log -> indexes s log ->
  let v := view_of L s horizon f in
  what x = Memory k q f (value_seen v) written ->
  source_at x = seen_at v -> sources x = all_seen v -> missed x = unseen v ->
  reads_properly L log x.
Proof.
  intros bytes ok indexed v label by_byte all stale p offset _. unfold covering, touched, read_byte.
  rewrite label, by_byte, all, stale. intros [<- within]%spans_iff. apply in_range in within.
  set (back := fun o => look_back horizon (lookup s (cell (place_of f) o))).
  assert (forall o, (forall w, snd (back o) = Some w -> In w log /\ writes_at (place_of f) o w = true) /\
    (forall w, In w log -> writes_at (place_of f) o w = true -> overwrites w (snd (back o)) -> In w (fst (back o))))
    as sound by (intros o; unfold back; rewrite indexed; now apply (look_back_sound L)).
  assert (In (offset, back offset) (map (fun o => (o, back o)) (offsets f))) as found
    by now apply (in_map (fun o => (o, back o))).
  assert (seen_at v offset = snd (back offset)) as -> by (cbn; now rewrite (find_tabulated back)).
  assert (byte (value_seen v) (offset - offset_of f) = byte_from L (place_of f) offset (snd (back offset))) as ->.
  { cbn [v view_of value_seen]. rewrite map_map.
    apply (byte_assemble (fun o => byte_from L (place_of f) o (snd (back o)))); [| easy].
    intros o. unfold byte_from. destruct (snd _) as [w |]; [destruct (what w) |]; auto using byte_of_range; lia. }
  split.
  - destruct (snd (back offset)) as [w |] eqn:seen; [| easy]. destruct (proj1 (sound offset) w seen).
    repeat split; auto using byte_from_written. apply (drop_repeats_keeps L log); [easy | |].
    + intros y (? & (o & <- & _)%in_map_iff & listed)%in_flat_map. cbn [snd] in listed. fold (back o) in listed.
      destruct (snd (back o)) eqn:source; [| easy]. destruct listed as [<- | []]. now apply (sound o).
    + apply in_flat_map. exists (offset, back offset). split; [easy |]. cbn [snd]. rewrite seen. now left.
  - intros w ? ? ?. apply in_flat_map. exists (offset, back offset). split; [easy | now apply sound].
Qed.
